"""Noticing that ids fall back to a key which several tickets share, such as a customer's."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any, NamedTuple

from taxoroute.inference.columns import ID_WORDS, TICKET_WORDS, escaped, words
from taxoroute.messages import Records, read_outputs
from taxoroute.messages.encodings import parse_value
from taxoroute.messages.ids import MAX_ID_LENGTH, id_text
from taxoroute.messages.layout import layout_of
from taxoroute.policy import Policy
from taxoroute.problems import PolicyKey, Problem, ProblemKind
from taxoroute.prose import counted

# A retry or a follow-up of one ticket has a new one of these.
_SENDINGS = {
    *("attempt", "correlation", "event", "inference", "message", "msg", "comment"),
    *("model", "prediction", "request", "run", "session", "span", "trace", "ce"),
}
_NEARLY_ALL = 0.9
_DEEPEST = 3


class _Keyed(NamedTuple):
    """An output whose id is its record's key."""

    key: str
    model: str
    scores: str
    fields: dict[str, str]
    """Those that may hold an id, by their location."""


def shared_keys(policy: Policy, recent: Records) -> Problem | None:
    """Only where some field tells a key's tickets apart. Retries and follow-ups share that too."""
    outputs = list(_keyed(policy, recent))
    by_field: defaultdict[str, list[_Keyed]] = defaultdict(list)
    for output in outputs:
        for field in output.fields:
            by_field[field].append(output)
    usual = [field for field, own in by_field.items() if len(own) >= _NEARLY_ALL * len(outputs)]
    # Where a field is named for the ticket, no other is asked.
    for field in [each for each in usual if words(each) & TICKET_WORDS] or usual:
        if counts := _tickets_and_keys(field, by_field[field]):
            tickets, keys = counts
            return Problem(
                f"ids come from the record's key, and repeat: {tickets:,} recent tickets "
                f"share {counted(keys, 'id')}, so one's label would judge another. "
                f"The ticket's id is probably in {field}",
                ". Set ",
                PolicyKey(f"input: {{id: {field}}}"),
                ", or ",
                PolicyKey("input: {id: key}"),
                " if the key does name the ticket",
                kind=ProblemKind.SHARED_KEYS,
            )
    return None


def _tickets_and_keys(field: str, outputs: list[_Keyed]) -> tuple[int, int] | None:
    """How many of each there are, if this field names the tickets and some share a key."""
    tickets = {(each.key, each.fields[field]) for each in outputs}
    if len({value for _, value in tickets}) < _NEARLY_ALL * len(tickets):
        return None  # Many keys have the same value, as of a queue or a product.
    by_key: defaultdict[tuple[str, str], list[_Keyed]] = defaultdict(list)
    for output in outputs:
        by_key[output.key, output.model].append(output)
    # Under a name that says less, a new value beside the same scores may be a retry's.
    named = words(field) & TICKET_WORDS
    shared = any(
        len({each.fields[field] for each in own}) > 1
        and (named or len({each.scores for each in own}) > 1)
        for own in by_key.values()
    )
    return (len(tickets), len({key for key, _ in tickets})) if shared else None


def _keyed(policy: Policy, recent: Records) -> Iterator[_Keyed]:
    layout = layout_of(policy, recent.decoder)
    if layout.id.pointer is None or not any(recent.keys):
        return
    outputs = read_outputs(policy, recent, with_bodies=False)
    texts = recent.decoder.json_values(recent.values, recent.headers)
    # The predictions of one record are told apart by their place in it, so its first will do.
    firsts = {row: at for at, row in reversed(list(enumerate(outputs.rows.tolist())))}
    for row, at in reversed(firsts.items()):
        document, _ = parse_value(texts[row], recent.headers[row])
        if layout.each is not None:
            document = layout.each.get(document)[0]
        if layout.id.get(document, None, None) is None:
            fields = dict(_fields(document))
            for name, value in recent.headers[row] or ():
                fields[f"header:{name}"] = (value or b"").decode(errors="replace")
            ids = {field: value for field, value in fields.items() if _may_be_id(field, value)}
            scores = repr(layout.scores.get(document))
            yield _Keyed(outputs.ids[at], outputs.models[at], scores, ids)


def _fields(document: Any, pointer: str = "") -> Iterator[tuple[str, str]]:
    if type(document) in (str, int):
        yield pointer, id_text(document)
    elif isinstance(document, dict) and pointer.count("/") < _DEEPEST:
        for name, value in document.items():
            yield from _fields(value, f"{pointer}/{escaped(name)}")


def _may_be_id(field: str, value: str) -> bool:
    every, own = words(field), words(field.rpartition("/")[2].removeprefix("header:"))
    named = (own & ID_WORDS or (own and own <= TICKET_WORDS)) and not every & _SENDINGS
    return bool(named and len(value) <= MAX_ID_LENGTH and value.split() == [value])
