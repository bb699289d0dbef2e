"""What went wrong lately, from the ledger, as plain data. Its counts are the scorer's.

`judging` says what one decision and one label come to, `counting` adds that up over two periods,
and `report` turns the sums into data.
"""

from contextlib import closing
from typing import Any, NamedTuple

from taxoroute.errors import TaxorouteError
from taxoroute.inquiry.mistakes.counting import Counts
from taxoroute.inquiry.mistakes.judging import Judging, spellings
from taxoroute.inquiry.mistakes.report import omission, report
from taxoroute.inquiry.window import Window
from taxoroute.kafka.config_topic import ConfigTopic
from taxoroute.prose import moment, quoted
from taxoroute.traffic.ledger_join import LedgerJoin, read_ledger
from taxoroute.traffic.progress import Progress, unwatched


class Mistakes(NamedTuple):
    report: dict[str, Any]
    omission: str | None
    """Why the report says nothing of how good the decisions were, with a remedy."""


def mistakes(
    config: ConfigTopic,
    window: Window,
    *,
    node: str | None = None,
    model: str | None = None,
    most: int = 1000,
    progress: Progress = unwatched,
) -> Mistakes:
    """Each list has its `most` commonest. Raises `TaxorouteError` if there is nothing to count."""
    policy = config.in_force()
    trees = (version.untuned().names for version in config.history.accepted())
    chosen = None if node is None else spellings(node, policy, trees)
    with closing(LedgerJoin(window.lifetimes)) as join:
        extent = read_ledger(config.cluster, window.previous_start, join, progress)
        config.refresh()  # A policy may have been published, and used, during the read.
        counts = Counts(Judging(config.history, chosen), window, model)
        for id_, state in join.states(progress):
            counts.add(id_, state)
    if counts.is_empty():
        if not counts.models_seen:
            raise TaxorouteError(window.why_empty(config.settings, extent))
        raise TaxorouteError(_why_none_is_chosen(counts, node, model))
    found = {"model": model, "node": node} | report(counts, extent, policy, most)
    return Mistakes(found, omission(counts))


def _why_none_is_chosen(counts: Counts, node: str | None, model: str | None) -> str:
    since = f"since {moment(counts.window.start)}"
    if model is not None and not counts.tallies:
        return (
            f"no decision {since} is from the model {model!r}; they are from "
            f"{quoted(sorted(counts.models_seen))}. Choose one with --model"
        )
    about = "".join(f" {word} {name!r}" for word, name in (("by", model), ("for", node)) if name)
    return f"nothing was decided or labelled{about} {since}. Give a longer --since"
