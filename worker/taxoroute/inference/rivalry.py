"""Which of a sample's readings the evidence leaves. Where that is not one, the user is asked."""

from typing import Any

from taxoroute.inference.candidates import ScoreForm
from taxoroute.inference.columns import (
    words,
)
from taxoroute.inference.identity import (
    Texts,
)
from taxoroute.inference.naming import KnownClasses
from taxoroute.inference.questions import (
    BY_POSITION,
    NONE,
    Choices,
    Rival,
    RivalReadingsError,
)
from taxoroute.inference.readings import Reading
from taxoroute.prose import percent

_FEWEST_READ = 0.8
_NO_SCORES = {"embedding", "embeddings", "emb", "features", "hidden"}
_READING_KEYS = ("each", "scores", "classes", "class_field", "score_field", "kind")

OwnIds = dict[str | None, list[Texts]]
"""For each list, the fields by which its elements may be tickets of their own."""


def choose(readings: list[Reading], ids: OwnIds, choices: Choices) -> Reading:
    """The one reading that the evidence leaves."""
    chosen = [each for each in readings if _is_chosen(each, choices)]
    if not chosen:
        sound = _strongest(readings, ids)
        raise RivalReadingsError("what was chosen reads no scores in this sample", _rivals(sound))
    left = _strongest(chosen, ids)
    if left[1:]:
        raise RivalReadingsError("the scores can be read in more than one way", _rivals(left))
    return left[0]


def confirm(reading: Reading, known: KnownClasses, choices: Choices, messages: int) -> None:
    """Ask, unless the user has chosen it, about a reading that has no rival and little evidence."""
    if reading.is_by_position and "classes" not in choices:
        question = "the outputs number their classes, and may do so in the order of the list"
        raise RivalReadingsError(question, _rivals([reading]))
    doubt = reading.doubt
    if reading.share < _FEWEST_READ and messages > 4:
        doubt = f"they are in only {percent(reading.share)} of the messages"
    is_marked = reading.aliases or "strip_prefix" in reading.keys
    if reading.is_flat and not (reading.is_whole or reading.is_known or is_marked):
        doubt = "they add up to no whole, so only a list of the classes can tell them from others"
    if known.knows and not reading.is_known:
        doubt = "their classes are not the ones that were given"
    if doubt and "scores" not in choices:
        raise RivalReadingsError(f"these numbers may be misread: {doubt}", _rivals([reading]))


def passed_over(reading: Reading, readings: list[Reading]) -> list[Reading]:
    others = {
        each.keys["scores"]: each
        for each in readings
        if not each.doubt and not set(each.classes) & set(reading.classes)
        if each.keys["scores"] != reading.keys["scores"] and "each" not in each.keys
        if not (each.lacks_names and _repeats(each, reading))
    }
    return list(others.values())


def _strongest(readings: list[Reading], ids: OwnIds) -> list[Reading]:
    left = [each for each in readings if not each.doubt] or readings
    left = [each for each in left if each.is_known] or left
    if any(each.is_whole and not each.lacks_names for each in left):
        left = [each for each in left if each.is_whole or not _is_embedding(each)]
    left = [
        one
        for one in left
        if not any(_loses_on_batches(one, other, ids) or _loses_field(one, other) for other in left)
    ] or left
    left.sort(key=_merit, reverse=True)
    kept: list[Reading] = []
    for reading in left:
        if not any(_repeats(reading, better) for better in kept):
            kept.append(reading)
    return kept


def _is_embedding(reading: Reading) -> bool:
    """Its numbers would pass for logits, so only its name can say so."""
    return reading.lacks_names and bool(words(reading.keys["scores"]) & _NO_SCORES)


def _loses_field(one: Reading, other: Reading) -> bool:
    """A number that helps to make a whole is no best class's score, unless the whole is sorted."""
    best, flat = (one, other) if one.form is ScoreForm.BEST else (other, one)
    if best.form is not ScoreForm.BEST or best.keys["scores"]:
        return False
    if best.keys["score_field"] not in flat.fields:
        return False
    return one is flat if flat.is_sorted else one is best and (flat.is_whole or flat.is_known)


def _merit(reading: Reading) -> tuple[Any, ...]:
    return (
        reading.is_whole,
        round(reading.width),
        not reading.lacks_names,
        isinstance(reading.keys.get("classes"), str),
        not all(name.isdigit() for name in reading.classes),
        reading.keys["kind"] == "probabilities",
        round(reading.share, 1),
        -len(reading.keys["scores"]),
    )


def _repeats(reading: Reading, better: Reading) -> bool:
    """Whether it says nothing but what the better one does, as logits beside their softmax do."""
    keys, other = reading.keys, better.keys
    if keys.get("each") != other.get("each"):
        return False
    pairs = [(own, better.best[at]) for at, own in reading.best.items() if at in better.best]
    if len(pairs) < 0.9 * len(reading.best):
        return False
    is_same_list = keys["scores"] == other["scores"] and better.form is ScoreForm.VECTOR
    own_names = [isinstance(each.get("classes"), str) for each in (keys, other)]
    if is_same_list and own_names == [False, True] and (better.is_ranked or reading.lacks_names):
        return True  # Scores that are sorted can be in no fixed order.
    names = {(own.name, theirs.name) for own, theirs in pairs}
    are_numbered = reading.lacks_names or better.lacks_names
    are_numbered |= any(all(map(str.isdigit, each.classes)) for each in (reading, better))
    if are_numbered:  # Numbers may stand for the names, one for one.
        is_alike = len(names) == len(dict(names)) == len({theirs for _, theirs in names})
    else:
        is_alike = sum(own.name == theirs.name for own, theirs in pairs) >= 0.98 * len(pairs)
    is_equal = sum(abs(a.probability - b.probability) < 0.011 for a, b in pairs) >= 0.9 * len(pairs)
    is_rawer = better.is_whole and not reading.is_whole and keys["scores"] != other["scores"]
    if reading.form is ScoreForm.BEST and better.is_whole and is_equal:
        return True  # Its score is the other's highest, whichever text stands beside it.
    return is_alike and (is_equal or (is_rawer and reading.width == better.width))


def _loses_on_batches(one: Reading, other: Reading, ids: OwnIds) -> bool:
    """A list may hold one ticket's classes, or the predictions of several tickets."""
    batch, single = (one, other) if "each" in one.keys else (other, one)
    each = batch.keys.get("each")
    if each is None or "each" in single.keys:
        return False
    own_ids = ids[each]
    if single.keys["scores"].startswith(f"{each}/"):  # It reads one element, and loses the rest.
        if own_ids or single.share < batch.share - 0.02:
            return one is single
        return one is batch and single.is_whole and not batch.is_whole  # such as two tensors
    if single.keys["scores"] != each:
        return False
    outnumber = any(len(set(texts)) > len(single.classes) for texts in own_ids)
    is_batch = batch.form is not ScoreForm.BEST or (outnumber and not single.is_whole)
    may_be_batch = bool(own_ids) and single.keys["kind"] == "independent"
    return one is single if is_batch else one is batch and not may_be_batch


def _choice(reading: Reading, key: str) -> str:
    value = BY_POSITION if key == "classes" and reading.is_by_position else reading.keys.get(key)
    return value if isinstance(value, str) else NONE


def _is_chosen(reading: Reading, choices: Choices) -> bool:
    return all(_choice(reading, key) == choices[key] for key in _READING_KEYS if key in choices)


def _rivals(readings: list[Reading]) -> list[Rival]:
    """Each with as few choices as tell it from the others."""
    rivals = []
    for reading in readings:
        chosen = {"scores": reading.keys["scores"]}
        if "each" in reading.keys:
            chosen = {"each": reading.keys["each"], **chosen}
        if reading.form is ScoreForm.BEST:  # Other pairs of fields lie at the same place.
            chosen |= {key: reading.keys[key] for key in ("class_field", "score_field")}
        if reading.is_by_position:
            chosen["classes"] = BY_POSITION
        for key in _READING_KEYS:
            alike = [each for each in readings if _is_chosen(each, chosen)]
            if any(_choice(each, key) != _choice(reading, key) for each in alike):
                chosen[key] = _choice(reading, key)
        rivals.append(Rival(str(reading), chosen))
    return rivals
