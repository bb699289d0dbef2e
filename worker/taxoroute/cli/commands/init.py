"""`taxoroute init`"""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from taxoroute.cli.file_flags import RecordsFlag, TableFlags, with_table_flags
from taxoroute.cli.groups import app
from taxoroute.cli.settings_flags import with_settings
from taxoroute.errors import TaxorouteError
from taxoroute.problems import Option
from taxoroute.settings import Settings

if TYPE_CHECKING:  # the readers are slow to load
    from taxoroute.messages import Records
    from taxoroute.policy import Policy

_CHOICE = "Settle what the sample leaves open, such as id=/ticket or kind=logits. May be repeated."


@app.command()
@partial(with_settings, only_with="from_kafka")
@with_table_flags
def init(
    settings: Settings,
    table: TableFlags,
    file: Annotated[
        Path | None, typer.Argument(metavar="[SAMPLE]", help="A file of the model's outputs.")
    ] = None,
    output: Annotated[Path, typer.Option("--output", "-o", help="The policy to write.")] = Path(
        "policy.yaml"
    ),
    from_kafka: Annotated[
        bool, typer.Option("--from-kafka", help="Sample the outputs topic, in place of a file.")
    ] = False,
    classes: Annotated[
        Path | None, typer.Option(help="The names of a bare vector's positions, one a line.")
    ] = None,
    taxonomy: Annotated[
        Path | None, typer.Option(help="A sheet with the tree. Without one, a tree is proposed.")
    ] = None,
    departments: Annotated[
        int | None, typer.Option(min=2, help="How many departments a proposed tree has.")
    ] = None,
    labels: Annotated[
        Path | None, typer.Option(help="Labels of the sample, which improve a proposed tree.")
    ] = None,
    chosen: Annotated[
        list[str] | None, typer.Option("--input", metavar="KEY=VALUE", help=_CHOICE)
    ] = None,
    records: RecordsFlag = False,
    replace: Annotated[
        bool, typer.Option("--replace", help="Overwrite the policy if it exists.")
    ] = False,
) -> None:
    """Work out a first policy from a sample of outputs. It only decides in the shadow."""
    from taxoroute.cli.views.file_notes import input_file
    from taxoroute.cli.views.first_policy import next_steps, understanding
    from taxoroute.cli.views.text import say
    from taxoroute.files import InputFile, read_records
    from taxoroute.files.input_file import write_bytes
    from taxoroute.inference.class_lists import read_classes
    from taxoroute.inference.first_policy import first_policy
    from taxoroute.inference.sample_files import SampleFile
    from taxoroute.kafka.cluster import Cluster
    from taxoroute.kafka.topics import refuse_reserved_routes
    from taxoroute.policy import destinations, save_policy
    from taxoroute.traffic.topic_sample import TopicSample

    if (file is None) != from_kafka:
        raise typer.BadParameter("give either a file of outputs or --from-kafka")
    if taxonomy and (departments or labels):
        raise typer.BadParameter("--departments and --labels shape a proposed tree, not --taxonomy")
    if output.is_file() and output.stat().st_size and not replace:
        raise TaxorouteError(f"{output} exists. Name another with -o, or overwrite with --replace")

    choices = _choices(chosen or [], table)
    order = read_classes(InputFile(classes)) if classes else None
    tree = _imported(taxonomy) if taxonomy else None
    source: SampleFile | TopicSample = (
        SampleFile(input_file(file, table, enveloped=records))
        if file
        else TopicSample(Cluster(settings))
    )
    is_enveloped = isinstance(source, SampleFile) and source.file.enveloped

    def label_batches(policy: "Policy") -> Iterator["Records"]:
        assert labels is not None
        labelled = input_file(labels, table, enveloped=is_enveloped)
        return (each.records for each in read_records(labelled, "labels", policy))

    found = first_policy(
        source.sample,
        classes=order,
        taxonomy=tree,
        departments=departments,
        labels=label_batches if labels else None,
        choices=choices,
        outputs=source.batches,
        is_table=isinstance(source, SampleFile) and source.is_table,
    )
    destinations(found.policy, settings.topic_plan)
    refuse_reserved_routes(settings, found.policy)
    if output.suffix.lower() == ".json":
        save_policy(found.policy.document, output)
    else:
        write_bytes(output, found.text.encode())
    say(understanding(found, source.name, source.place))
    flags = [Option(f"{role}-column", tuple(own)) for role, own in table.columns.items()]
    flags += [Option("sheet", (table.sheet,))] if table.sheet else []
    flags += [Option("records")] if is_enveloped else []
    say(next_steps(output, file if file and file.is_file() else None, flags))


def _choices(pairs: list[str], table: TableFlags) -> dict[str, str]:
    from taxoroute.inference.columns import escaped

    if bare := [pair for pair in pairs if "=" not in pair]:
        raise typer.BadParameter(f"write --input KEY=VALUE, such as id=/ticket, not {bare[0]!r}")
    named = {key: table.columns[key][0] for key in ("id", "model") if key in table.columns}
    given = dict(pair.split("=", 1) for pair in pairs)
    return {key: f"/{escaped(heading)}" for key, heading in named.items()} | given


def _imported(sheet: Path) -> "Policy":
    from taxoroute.cli.views.file_notes import input_file
    from taxoroute.files import TableChoices
    from taxoroute.policy import load_policy
    from taxoroute.sheets.outline_reader import read_outline
    from taxoroute.sheets.policy_import import STARTING_THRESHOLD, imported_policy

    if sheet.suffix.lower() in (".yaml", ".yml", ".json"):
        return load_policy(sheet)
    source = input_file(sheet, TableChoices(), progress=False)
    try:
        outline = read_outline(source)
    except TaxorouteError as error:
        if not error.problem.remedies:
            raise
        raise TaxorouteError(
            f"{error}\nThose flags are for `taxoroute policy import {sheet} -o tree.yaml`. "
            "Run that, then repeat this with --taxonomy tree.yaml"
        ) from None
    threshold = None if "threshold" in outline.roles else STARTING_THRESHOLD
    policy = imported_policy(outline, threshold=threshold)
    for text in outline.notes:
        source.note(text)
    return policy
