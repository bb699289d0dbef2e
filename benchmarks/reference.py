"""The decision as anyone would first write it: the check on the contenders, and a baseline."""

from typing import NamedTuple


class Decision(NamedTuple):
    node: str
    confidence: float
    next: dict | None
    """As a routed message has it."""


def decide(edges, root, scores, threshold):
    """Roll the scores up by recursion, and descend while the likeliest child clears."""
    totals = {}

    def roll_up(node):
        totals[node] = scores.get(node, 0.0) + sum(roll_up(child) for child in edges.get(node, ()))
        return totals[node]

    roll_up(root)
    node, confidence = root, 1.0
    while node in edges:
        best = max(edges[node], key=totals.get)
        if totals[best] < threshold - 1e-7:
            following = {"node": best, "confidence": totals[best], "threshold": threshold}
            return Decision(node, confidence, following)
        node, confidence = best, min(totals[best], 1.0)
    return Decision(node, confidence, None)


def paths(edges, root):
    """Each node's path from the root, breadth first."""
    found = [[root]]
    for path in found:
        found += [[*path, child] for child in edges.get(path[-1], ())]
    return {path[-1]: path for path in found}


def outcome(decision_path, label_path):
    """For a label that names a leaf."""
    if decision_path[-1] in label_path:
        return "correct"
    return "wrong_within" if decision_path[1] == label_path[1] else "wrong_department"
