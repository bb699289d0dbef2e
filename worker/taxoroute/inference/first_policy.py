"""From a sample of outputs to a shadow policy that reads them. Nothing here does I/O."""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from taxoroute.errors import TaxorouteError
from taxoroute.hierarchy import ROOT
from taxoroute.hierarchy.names import fold
from taxoroute.hierarchy.paths import split_path
from taxoroute.inference.columns import head
from taxoroute.inference.naming import known_classes
from taxoroute.inference.policy_text import commented_yaml
from taxoroute.inference.questions import Choices, Rival, RivalReadingsError
from taxoroute.inference.readings import Reading
from taxoroute.inference.score_matrix import ScoreMatrix
from taxoroute.inference.search import FoundLayout, find_layout
from taxoroute.inference.tree import ROOT_NAME, propose_tree
from taxoroute.messages import Records, Reject, decide_outputs, read_labels
from taxoroute.messages.remedies import without_init
from taxoroute.policy import Document, Policy
from taxoroute.prose import counted, percent, quoted
from taxoroute.sheets.policy_import import STARTING_THRESHOLD

AUDIT_RATE = 0.05
MOST_RECORDS = 20_000
_FEW_OUTPUTS, _FEWEST_TO_COMPARE, _FEWEST_TO_GROUP = 200, 10, 4
_MOST_REJECTED = 0.5
_OF_A_TREE = ("thresholds", "taxonomy", "routes", "aliases", "out_of_scope")

Batches = Callable[[Policy], Iterable[Records]]
"""Gives records for a policy to read, since a table becomes messages only by a policy's layout."""


class DecidedTicket(NamedTuple):
    id: str
    best: list[tuple[str, float]]
    """Its likeliest classes."""
    path: list[str]
    """From the department down. Empty for triage."""
    confidence: float


@dataclass(frozen=True)
class FirstPolicy:
    policy: Policy
    text: str
    """The policy as commented YAML."""
    layout: FoundLayout
    understood: dict[str, str]
    """A phrase for each of `outputs`, `id`, `scores` and `tree`, and for `models` and `labels`."""
    is_tree_proposed: bool
    departments: dict[str, list[str]]
    """With the classes of each."""
    ticket: DecidedTicket
    rejects: list[tuple[Reject, int]]
    """For each reason, the first record that would be a dead letter, and how many would."""
    cautions: list[str]


def first_policy(
    sample: Records,
    *,
    classes: Sequence[str] | None = None,
    taxonomy: Policy | None = None,
    departments: int | None = None,
    labels: Batches | None = None,
    choices: Choices | None = None,
    outputs: Batches | None = None,
    is_table: bool = False,
) -> FirstPolicy:
    """Raises `RivalReadingsError` with the `choices` that settle it, or a `TaxorouteError`.

    The layout is found in the start of `sample`. `outputs` gives all that there are, in its place.
    `taxonomy` is a policy that has the tree, with its thresholds, routes and aliases. In a sample
    that `is_table`, each row is a flat message.
    """
    known = known_classes(classes, taxonomy.names if taxonomy else None)
    layout = find_layout(sample, known, choices or {}, is_table=is_table)
    reading, sections = layout.reading, layout_sections(layout)
    if classes and "classes" not in (choices or {}):
        _ask_about_order(reading, classes)
    if is_table:  # Rows are sent as plain messages.
        sections["input"].pop("scores", None)
    names = reading.classes
    if classes and not taxonomy:
        listed = set(map(fold, classes))
        names = [*classes, *(name for name in names if fold(name) not in listed)]
    matrix = ScoreMatrix(list(names), sections, _fewest_uses(reading))
    batches = iter(outputs(matrix.policy) if outputs else [sample])
    first = next(batches)
    matrix.add([first], MOST_RECORDS)
    matrix.add(batches, MOST_RECORDS)
    _refuse_mostly_rejected(matrix)

    truths = _truths(labels, matrix) if labels else None
    given = taxonomy.document if taxonomy else _tree_of_paths(matrix.classes)
    tree = given or {"taxonomy": _proposed_tree(matrix, departments, truths, classes or ())}
    start = {"shadow": True, "audit_rate": AUDIT_RATE}
    document: Document = start | {"thresholds": STARTING_THRESHOLD}
    document |= {key: value for key, value in sections.items() if value}
    document |= {key: tree[key] for key in _OF_A_TREE if key in tree}
    if sections["aliases"]:
        document["aliases"] = sections["aliases"] | tree.get("aliases", {})
    policy = Policy(document)
    cautions = list(_cautions(policy, layout, matrix, is_tree_proposed=not given))
    if is_table:
        cautions.append("A table cannot show how a topic's messages are laid out. `doctor` checks.")
    return FirstPolicy(
        policy,
        commented_yaml(document, is_tree_proposed=not given),
        layout,
        _understood(layout, matrix, truths, is_table=is_table),
        is_tree_proposed=not given,
        departments=_departments(policy),
        ticket=_ticket(policy, head(first), matrix),
        rejects=[(matrix.first_rejects[each], n) for each, n in matrix.rejected.most_common()],
        cautions=cautions,
    )


def layout_sections(layout: FoundLayout) -> Document:
    """The sections of a policy that say how to read the outputs."""
    kinds, models = layout.reading.model_kinds, {}
    for rank, name in enumerate(layout.models):
        models[name] = ({"kind": kinds[name]} if name in kinds else {}) | (
            {"shadow": True} if rank and layout.answer_twice else {}
        )
    return {"input": dict(layout.input), "models": models, "aliases": layout.reading.aliases}


def _ask_about_order(reading: Reading, order: Sequence[str]) -> None:
    """A list that is the same in every message may only say which classes there are."""
    at, own = reading.keys.get("classes"), reading.classes
    is_other_order = own != list(order) and set(own) == set(order)
    if isinstance(at, str) and reading.has_fixed_order and is_other_order:
        raise RivalReadingsError(
            f"{at} has the classes in another order than the list. If the scores are in the "
            f"list's order, have the model leave {at} out. The other reading goes by {at}",
            [Rival(str(reading), {"scores": reading.keys["scores"], "classes": at})],
        )


def _fewest_uses(reading: Reading) -> float:
    """Where outputs list every class, a new one may be a fault, or a field beside flat scores."""
    if not reading.has_fixed_classes or len(reading.best) < _FEWEST_TO_COMPARE:
        return 1
    return math.inf if reading.is_flat else 2


def _refuse_mostly_rejected(matrix: ScoreMatrix) -> None:
    if matrix.rejected.total() > _MOST_REJECTED * matrix.records or not matrix.ids:
        [(reason, count)] = matrix.rejected.most_common(1)
        raise TaxorouteError(
            f"the layout that fits best leaves {count:,} of {counted(matrix.records, 'message')} "
            f"unread. In the first, {matrix.first_rejects[reason].detail}"
        )


def _truths(labels: Batches, matrix: ScoreMatrix) -> list[str | None]:
    """Each output's class, if it has a label."""
    policy, by_id, rejects = matrix.policy, dict[str, str | None](), list[Reject]()
    for records in labels(policy):
        found, rejected = read_labels(policy, records)
        by_id |= {label.id: label.name for label in found}
        rejects += rejected[:1]
    nodes = (policy.names.find(by_id.get(id_) or "") for id_ in matrix.ids)
    truths = [policy.tree.key(node) if node else None for node in nodes]
    if any(truths):
        return truths
    if rejects and not by_id:
        raise TaxorouteError(f"no label can be read. In the first, {rejects[0].detail}")
    raise TaxorouteError(
        f"no label has both the id of an output, such as {matrix.ids[0]!r}, and one of the "
        f"model's classes, such as {matrix.classes[0]!r}. Give the labels of these outputs, or none"
    )


def _tree_of_paths(classes: list[str]) -> Document:
    """Classes such as `Hardware > Network` bring their tree."""
    if 2 * sum(len(split_path(name)) > 1 for name in classes) <= len(classes):
        return {}
    return {"taxonomy": {"root": ROOT_NAME, "paths": classes}}


def _proposed_tree(
    matrix: ScoreMatrix,
    departments: int | None,
    truths: list[str | None] | None,
    order: Sequence[str],
) -> Document:
    """Ties go by the user's `order`, or else by name, so that of the columns changes nothing."""
    if departments is None and len(matrix.classes) < _FEWEST_TO_GROUP:
        departments = len(matrix.classes)
    columns = {name: at for at, name in enumerate(matrix.classes)}
    classes = [*order, *sorted(columns.keys() - set(order), key=lambda name: (name.lower(), name))]
    scores = matrix.probabilities()[:, [columns[name] for name in classes]]
    edges = propose_tree(scores, classes, departments, truths)
    return {"root": next(iter(edges)), "edges": edges}


def _departments(policy: Policy) -> dict[str, list[str]]:
    tree = policy.tree
    found: dict[str, list[str]] = {tree.name(place): [] for place in tree.children(ROOT)}
    for place in tree.is_leaf.nonzero()[0].tolist():
        found[tree.path(place)[1]].append(tree.name(place))
    return found


def _ticket(policy: Policy, records: Records, matrix: ScoreMatrix) -> DecidedTicket:
    """The first that is routed, or else the first."""
    layout = policy.document.get("input", {}) | {"no_known_class": "triage"}  # as the matrix reads
    decided = decide_outputs(Policy(policy.document | {"input": layout}), records)
    if not decided.ids:
        raise TaxorouteError(f"no output can be decided: {without_init(decided.rejects[0].detail)}")
    at = int((decided.place != ROOT).argmax())
    scores = matrix.probabilities()[[at]].toarray()[0]
    first, *others = (-scores).argsort()[:3]
    shown = [first, *(each for each in others if scores[each] >= 0.005)]
    best = [(matrix.classes[each], float(scores[each])) for each in shown]
    path = list(policy.tree.path(int(decided.place[at]))[1:])
    return DecidedTicket(decided.ids[at], best, path, float(decided.confidence[at]))


def _understood(
    layout: FoundLayout, matrix: ScoreMatrix, truths: list[str | None] | None, *, is_table: bool
) -> dict[str, str]:
    read = f"{len(matrix.ids):,}"
    if len(matrix.ids) != matrix.records:
        read += f" in {counted(matrix.records, 'row' if is_table else 'message')}"
    if matrix.skipped:
        read += f", of which {matrix.skipped:,} are requests, and skipped"
    found = {
        "outputs": read,
        "id": f"at {layout.id}, such as {matrix.ids[0]!r}",
        "scores": str(replace(layout.reading, classes=matrix.classes)),
    }
    if layout.models:
        found["models"] = f"at {layout.input['model']}: {quoted(layout.models)}"
    if truths:
        found["labels"] = f"for {sum(map(bool, truths)):,} of the outputs"
    return found


def _scores_every_level(policy: Policy, classes: list[str]) -> bool:
    nodes = set(filter(None, map(policy.names.find, classes)))
    return any(len(nodes.intersection(policy.tree.lineage(node))) > 1 for node in nodes)


def _cautions(
    policy: Policy, layout: FoundLayout, matrix: ScoreMatrix, *, is_tree_proposed: bool
) -> Iterator[str]:
    count = len(matrix.ids)
    if count < _FEW_OUTPUTS and is_tree_proposed:
        yield f"{counted(count, 'output')} can say little of which classes belong together."
    if not layout.reading.has_fixed_classes and is_tree_proposed:
        yield "The outputs list only some of the classes, so the tree may lack a rare one."
    seen = [*matrix.classes, *sorted(matrix.strays)]
    if unknown := [name for name in seen if not policy.names.knows(name)]:
        yield f"The taxonomy lacks {quoted(unknown)}. Add them to it, or to `aliases`."
    if policy.spec.input.kind == "independent" and _scores_every_level(policy, matrix.classes):
        yield (
            "The model scores both nodes and their children, and this policy adds the two up. "
            "If it scores each node apart, set `input.combiner`: see docs/policy.md."
        )
    if layout.answer_twice:
        yield (
            f"Several models answer the same tickets, so all but {layout.models[0]!r} have "
            "`shadow: true` under `models`. Check that it is the one to route by."
        )
    elif (repeats := 1 - len(Counter(matrix.ids)) / count) > 0.1:
        yield f"{percent(repeats)} of the outputs repeat an id. Each id is taken for one ticket."
    for reading in layout.passed_over[:3]:
        yield f"Not used: {reading}."
