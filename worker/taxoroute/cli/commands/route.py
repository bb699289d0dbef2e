"""`taxoroute route`"""

import sys
from typing import Annotated

import typer

from taxoroute.cli.file_flags import (
    AllowPartial,
    OutputsFile,
    PolicyFile,
    RecordsFlag,
    TableFlags,
    with_table_flags,
)
from taxoroute.cli.groups import app


@app.command()
@with_table_flags
def route(
    table: TableFlags,
    file: OutputsFile,
    policy_file: PolicyFile,
    records: RecordsFlag = False,
    explain: Annotated[
        bool, typer.Option("--explain", help="Add each step's probability and threshold.")
    ] = False,
    shadows: Annotated[
        bool, typer.Option("--shadows", help="Also print the decisions that stay in the shadow.")
    ] = False,
    allow_partial: AllowPartial = False,
) -> None:
    """Route a file without a broker: messages on standard output, rejects on standard error."""
    import orjson

    from taxoroute.cli.views.file_notes import RejectPrinter, input_file
    from taxoroute.cli.views.intake import note_intake, refuse_omissions
    from taxoroute.files import read_records
    from taxoroute.inference.advice import layout_advice
    from taxoroute.messages import RoutedEncoder, decide_outputs
    from taxoroute.policy import load_policy
    from taxoroute.tickets.steps import explain_steps
    from taxoroute.traffic.intake import Dropped, Intake, output_omissions

    policy = load_policy(policy_file)
    # On a terminal, a progress bar would be drawn through the messages.
    source = input_file(file, table, enveloped=records, progress=not sys.stdout.isatty())
    encoder, rejects = RoutedEncoder(policy), RejectPrinter(source)
    intake, advice = Intake(source.name), None
    for number, (batch, lines) in enumerate(read_records(source, "outputs", policy)):
        if not number:
            advice = layout_advice(policy, batch)
        decided = decide_outputs(policy, batch)
        messages = encoder.encode(decided, [b'{"line":%d}' % line for line in lines])
        if explain:
            messages = [
                b'%b,"steps":%b}' % (message[:-1], orjson.dumps(steps))
                for message, steps in zip(messages, explain_steps(policy, batch), strict=True)
            ]
        shown = [
            m for m, shadow in zip(messages, decided.shadow, strict=True) if shadows or not shadow
        ]
        sys.stdout.buffer.write(b"\n".join([*shown, b""]))
        intake.used += len(shown)
        intake.dropped[Dropped.SHADOW] += len(messages) - len(shown)
        intake.unplaced_mass += sum(decided.unplaced_mass.values())
        intake.count_unused(decided)
        for reject in decided.rejects:
            rejects(lines[reject.row], reject)
    sys.stdout.buffer.flush()
    if advice:
        source.note(f"{advice}.")
    note_intake(intake)
    refuse_omissions(output_omissions(intake), allow_partial=allow_partial, bad_rows=rejects.count)
