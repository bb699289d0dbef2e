"""`taxoroute policy export`"""

from pathlib import Path
from typing import Annotated, Literal

import typer

from taxoroute.cli.file_flags import PolicyArgument
from taxoroute.cli.groups import policy_app


@policy_app.command()
def export(
    policy_file: PolicyArgument,
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", help="An .xlsx, .csv or .tsv file. Else CSV is printed."),
    ] = None,
    form: Annotated[
        Literal["levels", "paths", "parents"],
        typer.Option(help="A column per level, one column of paths, or ids and parents."),
    ] = "levels",
) -> None:
    """Write the taxonomy, thresholds and topics as a sheet that `import` reads back."""
    import codecs

    from taxoroute.files.input_file import write_bytes
    from taxoroute.policy import load_policy
    from taxoroute.sheets.sheet_writer import exported_sheet

    policy = load_policy(policy_file)
    if output is None:
        typer.echo(exported_sheet(policy, form, ".csv").removeprefix(codecs.BOM_UTF8), nl=False)
    else:
        write_bytes(output, exported_sheet(policy, form, output.suffix.lower()))
        typer.echo(f"wrote {output}")
