"""`taxoroute policy import`"""

from pathlib import Path
from typing import Annotated

import typer

from taxoroute.cli.file_flags import TableFlags, with_taxonomy_flags
from taxoroute.cli.groups import policy_app
from taxoroute.errors import TaxorouteError
from taxoroute.settings import Settings


@policy_app.command("import")
@with_taxonomy_flags
def import_(
    table: TableFlags,
    file: Annotated[Path, typer.Argument(help="A taxonomy in xlsx, CSV, TSV or a list of paths.")],
    output: Annotated[
        Path, typer.Option("--output", "-o", help="The policy to make, or to update if it exists.")
    ],
    root: Annotated[
        str | None, typer.Option(help="The name of a root to add above the top nodes.")
    ] = None,
    threshold: Annotated[
        float | None, typer.Option(min=0, max=1, help="For the nodes that have none of their own.")
    ] = None,
    dag: Annotated[bool, typer.Option("--dag", help="Let a node have several parents.")] = False,
    replace: Annotated[
        bool, typer.Option("--replace", help="Update the policy even to quite another tree.")
    ] = False,
) -> None:
    """Make or update a policy from a sheet of paths, of levels, or of ids and parents."""
    from taxoroute.cli.views.file_notes import input_file
    from taxoroute.cli.views.policy_summary import policy_summary
    from taxoroute.cli.views.preview import renamed_topics
    from taxoroute.policy import load_policy
    from taxoroute.policy.file_updates import update_policy_file
    from taxoroute.sheets.changes import describe_change, rows_account, unlikely_change
    from taxoroute.sheets.outline_reader import read_outline
    from taxoroute.sheets.policy_import import imported_policy

    base = load_policy(output) if output.is_file() and output.stat().st_size else None
    source = input_file(file, table, progress=False)
    outline = read_outline(source, base, dag=dag)
    policy = imported_policy(outline, base, root=root, threshold=threshold, dag=dag)
    changes = [*describe_change(base, policy), *renamed_topics(base, policy)] if base else []
    for text in [rows_account(outline.rows_read, outline.dropped), *outline.notes, *changes]:
        source.note(text)
    if base and not replace and (doubt := unlikely_change(base.tree, policy.tree)):
        raise TaxorouteError(
            f"{source.name} would replace the tree of {output}, but {doubt}. Nothing was "
            "written. If that is meant, repeat with --replace."
        )
    summary = policy_summary(policy, Settings().topic_plan)
    update_policy_file(output, base.document if base else {}, policy.document)
    done = "wrote" if base is None else "no change to" if base.id == policy.id else "updated"
    typer.echo(f"{done} {output}: {summary}")
