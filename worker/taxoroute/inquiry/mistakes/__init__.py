"""What went wrong lately, from the ledger, as plain data. Its counts are the scorer's.

`groups` counts two periods and sorts their tickets into lists, `nodes` names what those lists are
about, and `report` turns it all into data.
"""

from contextlib import closing
from typing import Any, NamedTuple

from taxoroute.errors import TaxorouteError
from taxoroute.figures.windows import Lookback
from taxoroute.inquiry.mistakes.groups import MistakeGroups
from taxoroute.inquiry.mistakes.nodes import spellings
from taxoroute.inquiry.mistakes.report import has_labels, omission, report
from taxoroute.inquiry.shortfalls import why_empty
from taxoroute.kafka.config_topic import ConfigTopic
from taxoroute.prose import moment, quoted
from taxoroute.router.outage import recent_outputs
from taxoroute.traffic.ledger_join import LedgerJoin, read_ledger
from taxoroute.traffic.progress import Progress, unwatched


class Mistakes(NamedTuple):
    report: dict[str, Any]
    omission: str | None
    """Why the report says nothing of how good the decisions were, with a remedy."""


def mistakes(
    config: ConfigTopic,
    window: Lookback,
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
        counts = MistakeGroups(config.history, window, chosen, model)
        counts.add_all(join, progress)
    found: dict[str, Any] = {"model": model, "node": node}
    found |= report(counts, extent, policy, most, recent_outputs(config.cluster).caveat)
    has_decisions = found["decided"] or found["by_override"] or found["unrouted"]["count"]
    if not (has_decisions or found["complained"] or has_labels(found)):
        if not counts.models_seen:
            raise TaxorouteError(why_empty(window, config.settings, extent))
        raise TaxorouteError(_why_none_is_chosen(counts, node, model))
    return Mistakes(found, omission(found))


def _why_none_is_chosen(counts: MistakeGroups, node: str | None, model: str | None) -> str:
    since = f"since {moment(counts.window.start)}"
    if model is not None and not counts.has_model:
        return (
            f"no decision {since} is from the model {model!r}; they are from "
            f"{quoted(sorted(counts.models_seen))}. Choose one with --model"
        )
    about = "".join(f" {word} {name!r}" for word, name in (("by", model), ("for", node)) if name)
    return f"nothing was decided or labelled{about} {since}. Give a longer --since"
