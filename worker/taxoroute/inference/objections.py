"""Why the reading that fits best may still be wrong, each with what would settle it."""

import re
import reprlib
from collections import Counter
from statistics import median

from taxoroute.errors import TaxorouteError
from taxoroute.files.cells import is_who_or_when
from taxoroute.inference.columns import Column, unescaped
from taxoroute.inference.naming import KnownClasses
from taxoroute.inference.readings import Reading
from taxoroute.problems import Option, Part, Problem
from taxoroute.prose import quoted

_LIST = Option("classes", ("FILE",))
_DRESSED_NUMBER = re.compile(r"[^\w.,]{0,3}(\d*)[.,]\d+(e-\d+)?[^\w.,]{0,3}")
_FEWEST_TO_COMPARE = 10


def refuse_sorted(reading: Reading) -> None:
    if reading.is_sorted:
        raise TaxorouteError(
            f"the numbers at {reading.keys['scores'] or 'the top'} are sorted in every output, so "
            "their places name no class, and all tickets would go to one department. Have the "
            "model send them in its own order, or with their classes. If they are in its order, "
            "give a sample in which other classes win too"
        )


def refuse_other_names(reading: Reading, known: KnownClasses) -> None:
    """A list of classes that was given is never left unused."""
    if reading.lacks_names:
        cause, hint = f"found {reading}", ""
        if known.order:
            cause += f", but the list of classes has {len(known.order):,}"
            if len(known.order) == len(reading.classes) + 1:
                hint = f". If its first line, {known.order[0]!r}, is a heading, remove it"
        advice = ". Give their names in the model's order, one a line, with "
        raise TaxorouteError(Problem(cause + hint, advice, _LIST))
    if known.order and not reading.is_known:
        raise TaxorouteError(
            Problem(
                "the outputs name other classes than the list does",
                f". They have {reading}, and it has {quoted(known.order, 4)}. Spell them as the "
                "outputs do, or leave out ",
                Option("classes"),
            )
        )


def refuse_odd_fields(reading: Reading, columns: list[Column], *, is_table: bool) -> None:
    """Among flat scores of unknown classes, a latency may pass for one, or one for a text."""
    if not reading.is_flat or reading.is_known:
        return
    fields = {unescaped(each.pointer[1:]): each for each in columns if each.pointer.count("/") == 1}
    for name, column in fields.items():
        texts = column.of_type(str)
        numbers = filter(None, map(_DRESSED_NUMBER.fullmatch, texts))
        # A whole may still lack a rare class, but not a large number.
        odd = [found[0] for found in numbers if found[1] in ("", "0") or not reading.is_whole]
        if 2 * len(odd) > len(texts):
            cause = f"{name!r} may hold scores, but has texts"
            advice = f" such as {reprlib.repr(odd[0])}. If so, write plain numbers. If not, "
            raise TaxorouteError(Problem(cause, advice, *_leave_out([name], is_table)))
    own = {name: column for name, column in fields.items() if name in reading.fields}
    if not reading.is_whole and (odd := _unlike_the_rest(own)):
        cause = f"{quoted(odd)} may be no score, and the numbers add up to no whole that could tell"
        remedy = ". If it is none, ", *_leave_out(odd, is_table)
        otherwise = (". If it is a class, list them all with ", _LIST) if is_table else ()
        raise TaxorouteError(Problem(cause, *remedy, *otherwise))


def classes_in_cells(reading: Reading, *, is_table: bool, is_long: bool) -> TaxorouteError:
    """For the best class alone, where it cannot be read as that."""
    pair = f"its class in {reading.keys['class_field']!r} and a score in "
    pair += repr(reading.keys["score_field"])
    if not is_table:
        return TaxorouteError(
            f"a ticket has a message for each class, with {pair}, and each would be routed by "
            "itself. Have the model send all of a ticket's scores in one message"
        )
    cause = f"each row has {pair}, but a table needs a column for each class"
    if is_long:
        return TaxorouteError(
            f"{cause}, and one row for each ticket. Pivot it, as pandas' pivot does"
        )
    return TaxorouteError(
        f"{cause}. To go by the best class alone, save the rows as JSON Lines, as pandas' "
        '`to_json(orient="records", lines=True)` does'
    )


def _leave_out(names: list[str], is_table: bool) -> list[Part]:
    if is_table:
        return ["give ", Option("ignore-column", tuple(names))]
    return ["list the classes with ", _LIST]


def _unlike_the_rest(fields: dict[str, Column]) -> list[str]:
    """By their names, or by the range of their numbers. Most of the fields set the rule."""
    numbers = {name: column.of_type(float, int) for name, column in fields.items()}
    numbers = {name: own for name, own in numbers.items() if len(own) >= _FEWEST_TO_COMPARE}
    traits: list[dict[str, object]] = [
        {name: re.split(r"(?<=[\W_])(?=.)|\d+$", name)[0] for name in fields},
        {name: min(own) < 0 for name, own in numbers.items()},
        {name: min(own) >= 0 and max(own) <= 1 for name, own in numbers.items()},
        {name: abs(median(own)) > 50 for name, own in numbers.items()},
    ]
    odd = set(filter(is_who_or_when, fields))
    for trait in filter(None, traits):
        [(usual, count)] = Counter(trait.values()).most_common(1)
        if count >= 0.7 * len(trait):
            odd.update(name for name, own in trait.items() if own != usual)
    return [name for name in fields if name in odd]
