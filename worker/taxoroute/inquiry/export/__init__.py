"""A period's traffic as files: the outputs that count on the ledger, and the labels that count.

The ledger says which those are (`wanted`), and holds the labels. `sources` finds each output's
record on its topic, `lines` makes it a line that the file commands read, `writer` puts the lines in
order, `labels` writes what people said, `columns` makes Parquet, and `folder` puts files in place.
"""

from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, closing
from datetime import timedelta
from math import inf
from pathlib import Path
from typing import Any

import orjson

from taxoroute.errors import TaxorouteError
from taxoroute.figures.windows import Lookback
from taxoroute.inquiry.export import folder as names
from taxoroute.inquiry.export.folder import StagedFolder
from taxoroute.inquiry.export.sources import source_records
from taxoroute.inquiry.export.wanted import WantedInOrder, wanted_in
from taxoroute.inquiry.export.writer import Writer
from taxoroute.inquiry.shortfalls import ledger_cautions, why_empty
from taxoroute.kafka.config_topic import ConfigTopic
from taxoroute.policy import Policy, save_policy
from taxoroute.prose import counted, moment
from taxoroute.traffic.ledger_join import LedgerJoin, read_ledger
from taxoroute.traffic.progress import Progress, unwatched


def export(
    config: ConfigTopic,
    window: Lookback,
    path: Path,
    *,
    settle: timedelta = timedelta(0),
    allow_partial: bool = False,
    parquet: bool = False,
    progress: Progress = unwatched,
) -> dict[str, Any]:
    """Write the folder and give its manifest. After any error, no part of this export is in it."""
    config.in_force()  # Before the work, since the export needs one.
    until = window.now - settle // timedelta(milliseconds=1)
    with ExitStack() as stack:
        folder = stack.enter_context(StagedFolder(path, parquet=parquet))
        wanted = stack.enter_context(closing(WantedInOrder()))
        with closing(LedgerJoin(window.lifetimes)) as join:
            extent = read_ledger(config.cluster, window.start, join, progress)
            config.refresh()  # A policy may have been published, and used, during the read.
            last = until if settle else inf
            wanted.add(wanted_in(join, config.history.node, window, last, progress))
        if not (total := wanted.count):
            if settle and extent.begins is not None:
                period = f"from {moment(window.start)} to {moment(max(until, 0))}"
                remedy = "Give a longer --since, or a shorter --settle"
                raise TaxorouteError(f"nothing was decided {period}. {remedy}")
            raise TaxorouteError(why_empty(window, config.settings, extent))
        policy = config.in_force()
        writer = stack.enter_context(closing(Writer(policy, config.cluster.decoder, folder)))
        for found in source_records(config.cluster, wanted):
            writer.add(found)
            progress("reading the outputs", writer.handled / total)
        if omission := _omission(writer, allow_partial=allow_partial):
            raise TaxorouteError(f"nothing was exported: {omission}")
        writer.finish(progress)
        manifest = {
            "since": moment(window.start),
            "until": moment(until),
            "policy": policy.id,
            "format": "parquet" if parquet else "jsonl",
            **{name: writer.counts[name] for name in writer.COUNTS},
            "decided_under": dict(writer.policies.most_common()),
            "cautions": [*ledger_cautions(window, extent), *_cautions(writer, policy)],
        }
        save_policy(policy.document, folder.stage(names.POLICY))
        folder.stage(names.MANIFEST).write_bytes(orjson.dumps(manifest, option=orjson.OPT_INDENT_2))
        folder.commit()
    return manifest


def _omission(writer: Writer, *, allow_partial: bool) -> str | None:
    counts, of_all = writer.counts, f"of the period's {counted(writer.handled, 'output')}"
    if counts["undecodable"] and not (allow_partial and counts["outputs"]):
        return (
            f"{counts['undecodable']:,} {of_all} cannot be decoded, such as that at "
            f"{writer.first_fault}. Give this command the workers' settings"
            + (", or add --allow-partial to leave them out" if counts["outputs"] else "")
        )
    if counts["expired"] > counts["outputs"] and not (allow_partial and counts["outputs"]):
        return (
            f"the source records of {counts['expired']:,} {of_all} have expired. Give a --since "
            "within the outputs topic's retention"
            + (", or add --allow-partial to export the rest" if counts["outputs"] else "")
        )
    return None


def _cautions(writer: Writer, policy: Policy) -> Iterator[str]:
    counts = writer.counts
    if counts["undecodable"]:
        left_out = counted(counts["undecodable"], "output")
        yield f"left out {left_out} that cannot be decoded, such as that at {writer.first_fault}"
    others = Counter({id_: n for id_, n in writer.policies.items() if id_ != policy.id})
    if others:
        [(commonest, _)] = others.most_common(1)
        yield (
            f"the policy changed: {others.total():,} of the {counted(counts['outputs'], 'output')} "
            f"were not decided under {policy.id}, which is in force. `evaluate` decides them all "
            "afresh under one policy, so its figures can differ from the live ones. For the "
            f"commonest other policy, run `taxoroute policy show {commonest} --yaml`"
        )
    if counts["misread"]:
        yield (
            f"the policy in force does not read {counted(counts['misread'], 'output')} as the "
            "router did, since its `input` or its taxonomy has changed. They are exported all the "
            "same: read them under their own policy, or give a shorter --since"
        )
    if not counts["labels"]:
        yield "no output has a label to score by, so `evaluate` and `tune` will refuse these files"
