"""What one calibration has learned that another had not, in class names."""

from collections import Counter
from collections.abc import Iterable

from taxoroute.evaluation import OUT_OF_SCOPE, Truth
from taxoroute.hierarchy import ROOT, Tree
from taxoroute.prose import counted
from taxoroute.tuning.learning.predictions import Prediction

_MOST_NAMED = 4
# Any two fits differ on a few labels.
_FEWEST_LABELS, _LEAST_SHARE = 3, 0.002


def corrections(compared: Iterable[tuple[Prediction, Prediction, Truth]], tree: Tree) -> list[str]:
    """The largest, by the labels that the second of each pair gets right and the first did not."""
    gained: Counter[tuple[int, int]] = Counter()
    labels = 0
    for before, after, truth in compared:
        labels += 1
        old, new = _guess(before), _guess(after)
        true = ROOT if truth == OUT_OF_SCOPE else truth.node
        if old != new:
            gained[old, new] += (true == new) - (true == old)
    named = (
        f"what looked like {tree.name(old)!r} is often {_name(new, tree)} "
        f"({counted(count, 'label')})"
        for (old, new), count in gained.most_common()
        if old != ROOT and count >= max(_FEWEST_LABELS, _LEAST_SHARE * labels)
    )
    return [text for text, _ in zip(named, range(_MOST_NAMED), strict=False)]


def _guess(prediction: Prediction) -> int:
    return ROOT if prediction.left_out > max(prediction.probability, 0.5) else prediction.guess


def _name(node: int, tree: Tree) -> str:
    return "out of scope" if node == ROOT else repr(tree.name(node))
