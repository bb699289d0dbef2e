"""Whether routing is healthy, as checks in plain words. All of it is pure."""

from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Literal, NamedTuple

from taxoroute.console.details import DETAILS_FOLLOW
from taxoroute.console.overview.ledger_index import LedgerTimes
from taxoroute.console.overview.letters import LetterCounts
from taxoroute.console.overview.watch import LATE_SECONDS, Backlog, Survey, Unanswered, Unknown
from taxoroute.figures.windows import DAY, HOUR, Window
from taxoroute.policy import Policy
from taxoroute.prose import counted, listed, span
from taxoroute.settings import Settings

Level = Literal["bad", "warn", "unknown", "good"]
_HEADLINES: dict[Level, str] = {
    "bad": "Routing needs attention",
    "warn": "Something is worth a look",
    "unknown": "No problem that the console can see",
    "good": "Routing is healthy",
}
"""Worst first."""
_OLD_SURVEY_SECONDS = 120
_TELL = "Tell whoever runs taxoroute."
_ABSENT: dict[str, tuple[Level, str]] = {
    "router": ("bad", "New tickets wait, and reach no department until one starts."),
    "scorer": ("warn", "Tickets are routed and this page is right, but alerts have no figures."),
    "tuner": ("warn", "Nothing adjusts the thresholds to hold the budget."),
}


class HealthCheck(NamedTuple):
    level: Level
    finding: str
    detail: str = ""
    page: str | None = None
    """Of the overview, which lists the tickets."""
    is_lapse: bool = False
    """Whether the console does not know something that it usually does."""


class LedgerFacts(NamedTuple):
    """Of one period, and of all models."""

    extent: LedgerTimes
    labels: dict[str, int]
    unrouted: dict[str, int]
    models: list[str]
    """Those with any counts that have not expired."""
    routed_twice: int = 0


def worst_first(checks: Iterable[HealthCheck]) -> list[HealthCheck]:
    """While Kafka is silent, what seemed fine is only what was last heard, and is left out."""
    found = sorted(checks, key=lambda check: list(_HEADLINES).index(check.level))
    is_cut_off = any(each.level == "bad" and each.is_lapse for each in found)
    return [each for each in found if not (is_cut_off and each.level == "good")]


def headline(checks: list[HealthCheck]) -> str:
    """They come worst first. To see no problem is good news only while the console can look."""
    if checks[0].level == "unknown" and any(each.is_lapse for each in checks):
        return "The console cannot tell how routing is doing"
    return _HEADLINES[checks[0].level]


def check_workers(
    survey: Survey | Unknown | None, settings: Settings, now: float
) -> Iterator[HealthCheck]:
    if survey is None:
        yield HealthCheck("unknown", "The console is asking Kafka who is running.", is_lapse=True)
    elif isinstance(survey, Unknown):
        detail = _folded(f"If it is down, no ticket is routed. {_TELL}", survey.cause)
        yield HealthCheck("bad", "Kafka does not answer the console.", detail, is_lapse=True)
    elif now - survey.at > _OLD_SURVEY_SECONDS:
        age = span(now - survey.at)
        yield HealthCheck(
            "warn", f"Kafka last said who is running {age} ago.", "It is slow to answer."
        )
    else:
        yield from _members(survey.members)
        for name in survey.missing:
            yield HealthCheck(
                "bad", "No ticket can arrive.", f"The topic {name} is missing. {_TELL}"
            )
        for name, backlog in survey.backlogs.items():
            if isinstance(backlog, Backlog):
                yield from _backlog(name, backlog, settings)
        yield from _waiting(survey, settings)


def _members(members: dict[str, int | Unknown]) -> Iterator[HealthCheck]:
    present, unknown = [], {}
    for role, found in members.items():
        if isinstance(found, Unknown):
            unknown[f"{role}s"] = found
        elif found:
            present.append(counted(found, role))
        else:
            level, effect = _ABSENT[role]
            yield HealthCheck(level, f"No {role} is running.", f"{effect} {_TELL}")
    if unknown:
        yield _unseen(f"{_series(list(unknown), 'or')} are running", [*unknown.values()])
    if present:
        yield HealthCheck("good", f"Running: {_series(present, 'and')}.")


def _backlog(topic: str, backlog: Backlog, settings: Settings) -> Iterator[HealthCheck]:
    are_tickets, waited = topic in settings.outputs_topics, span(backlog.waited)
    if topic == settings.ledger_topic:
        if backlog.waited >= LATE_SECONDS:
            effect = "Alerts are late by as much. This page does not depend on them."
            yield HealthCheck("warn", f"The scorers are at least {waited} behind.", effect)
        return
    what = "Tickets" if are_tickets else "Labels" if topic in settings.labels_topics else "Moves"
    if backlog.lost:
        detail = f"Kafka deleted up to {backlog.lost:,} on {topic} before a router read them."
        yield HealthCheck("bad", f"{what} were lost.", f"{detail} {_TELL}")
    detail = f"Up to {backlog.waiting:,} wait on {topic}, the oldest for at least {waited}."
    if backlog.is_stalled:
        yield HealthCheck("bad", f"{what} are stuck.", f"{detail} {_TELL}")
    elif backlog.waited >= LATE_SECONDS:
        yield HealthCheck(
            "warn", f"{what} are delayed.", f"{detail} The routers are working on them."
        )


def _waiting(survey: Survey, settings: Settings) -> Iterator[HealthCheck]:
    inputs = {name: each for name, each in survey.backlogs.items() if name != settings.ledger_topic}
    unknown = [each for each in inputs.values() if isinstance(each, Unknown)]
    tickets = [inputs.get(name) for name in settings.outputs_topics]
    known = [each for each in tickets if isinstance(each, Backlog)]
    if unknown:
        what = "labels and moves" if known == tickets else "tickets"
        yield _unseen(f"{what} are waiting", unknown)
    if known != tickets or any(each.waited >= LATE_SECONDS for each in known):
        return
    if not (waiting := sum(each.waiting for each in known)):
        yield HealthCheck("good", "No ticket is waiting to be routed.")
    else:
        level: Level = "warn" if survey.members["router"] == 0 else "good"
        yield HealthCheck(level, f"Waiting to be routed: up to {counted(waiting, 'ticket')}.")


def check_policy(policy: Policy | None, refusal: str | None, lack: str) -> Iterator[HealthCheck]:
    if refusal:
        finding = "The newest policy was refused" + (", so the one before it stays." * bool(policy))
        yield HealthCheck("bad", finding if policy else f"{finding}.", _folded(_TELL, refusal))
    if policy is None:
        yield HealthCheck("bad", "No policy is in force, so nothing is routed.", lack)
    elif lack:
        yield HealthCheck("bad", "A worker that restarts now would have no policy.", lack)
    elif policy.shadow:
        detail = "Tickets are decided and measured, but none is delivered."
        yield HealthCheck("warn", "The policy is a shadow run.", detail)
    elif not refusal:
        yield HealthCheck("good", "The newest policy is in force.")


def check_letters(letters: LetterCounts | Unknown | None, period: Window) -> Iterator[HealthCheck]:
    if letters is None:
        yield HealthCheck("unknown", "The console is counting the dead letters.", is_lapse=True)
        return
    if isinstance(letters, Unknown):
        yield _unseen("tickets were set aside as dead letters", [letters])
        return
    least = "At least " if period.length > DAY else ""  # Kafka keeps them for less than that.
    remedy = "Whoever runs taxoroute can list them, mend the cause and replay them."
    if count := letters.tickets.total():
        finding = f"{least}{counted(count, 'ticket')} could not be routed in the {period.title}."
        detail = f"Set aside as dead letters: {_reasons(letters.tickets)}. {remedy}"
        yield HealthCheck("warn", finding, detail)
    if count := letters.others.total():
        things = "label or move" if count == 1 else "labels or moves"
        finding = f"{least}{count:,} {things} could not be used in the {period.title}."
        detail = f"Set aside as dead letters: {_reasons(letters.others)}. {remedy}"
        yield HealthCheck("warn", finding, detail)
    if not (letters.tickets or letters.others):
        seen = "Kafka holds no dead letter from" if least else "Nothing was set aside in"
        yield HealthCheck("good", f"{seen} the {period.title}.")


def check_outage(outage: str | None) -> Iterator[HealthCheck]:
    if outage:
        yield HealthCheck("bad", outage, _TELL)


def check_ledger(
    facts: LedgerFacts | None, period: Window, now: int, *, is_current: bool
) -> Iterator[HealthCheck]:
    if facts is None or not is_current:
        yield HealthCheck(
            "unknown", "The console has not read the newest decisions.", is_lapse=True
        )
    elif not (last := facts.extent.last_decision):
        yield HealthCheck("unknown", "No ticket has been decided yet.")
    elif now - last > HOUR:
        detail = "If the desk is not simply quiet, the model may have stopped sending."
        yield HealthCheck(
            "warn", f"No ticket has been decided for {span((now - last) / 1000)}.", detail
        )
    else:
        age = "less than a minute" if now - last < 60_000 else span((now - last) / 1000)
        yield HealthCheck("good", f"The last ticket was decided {age} ago.")
    for model, count in facts.unrouted.items() if facts else ():
        yield HealthCheck(
            "bad",
            f"{counted(count, 'ticket')} reached no queue in the {period.title}.",
            f"They got only shadow answers, the first from {model}, and those are not delivered. "
            + _TELL,
            "unrouted",
        )
    if facts and facts.routed_twice:
        yield HealthCheck(
            "warn",
            f"{counted(facts.routed_twice, 'ticket')} got delivered twice in the {period.title}.",
            "A model's share changed between their two answers, so both models routed them.",
        )
    if facts and (count := facts.labels.get("unknown", 0)):
        yield HealthCheck(
            "warn",
            f"{counted(count, 'label')} named no known place in the {period.title}.",
            "They are mistakes only where the ticket was routed and the verdict goes by such "
            "labels. It says how many it counted. "
            "Add each to the policy as a category, as another name of one, or as out of scope.",
        )


def _reasons(counts: Counter[str]) -> str:
    return listed((f"{why.replace('_', ' ')} ({n:,})" for why, n in counts.most_common()), 3)


def _series(words: list[str], joint: str) -> str:
    return f" {joint} ".join(filter(None, [", ".join(words[:-1]), words[-1]]))


def _unseen(question: str, unknown: list[Unknown]) -> HealthCheck:
    is_lapse = any(isinstance(each, Unanswered) for each in unknown)
    causes = "; ".join(dict.fromkeys(each.cause for each in unknown))
    detail = _folded(_TELL if is_lapse else "That is neither good nor bad news.", causes)
    finding = f"The console cannot see whether {question}."
    return HealthCheck("unknown", finding, detail, is_lapse=is_lapse)


def _folded(plain: str, cause: str) -> str:
    return f"{plain.removesuffix('.')}{DETAILS_FOLLOW}. The cause: {cause.rstrip('.')}."
