"""Simulated outputs of a shop's help desk, in the layouts that model servers use."""

import json
from collections.abc import Callable
from typing import Any

import numpy as np

from taxoroute.messages import Records, decide_outputs
from taxoroute.policy import Policy

CLASSES = ["Refund", "Invoice", "Late", "Damaged", "Password", "Signup"]
EDGES = {"Billing": CLASSES[:2], "Shipping": CLASSES[2:4], "Account": CLASSES[4:]}
TAXONOMY = {"root": "Shop", "edges": {"Shop": list(EDGES), **EDGES}}
SHOP = Policy({"taxonomy": TAXONOMY, "thresholds": 0.6})


def scores(count: int = 40, seed: int = 0) -> list[list[float]]:
    """Each ticket's probability lies mostly on the two classes of one department."""
    random = np.random.default_rng(seed)
    logits = random.normal(size=(count, len(CLASSES)))
    logits += 3 * (np.arange(len(CLASSES)) // 2 == random.integers(3, size=(count, 1)))
    return (np.exp(logits) / np.exp(logits).sum(axis=1, keepdims=True)).round(6).tolist()


def named(row: list[float]) -> dict[str, float]:
    return dict(zip(CLASSES, row, strict=True))


def ranked(row: list[float]) -> list[tuple[str, float]]:
    return sorted(named(row).items(), key=lambda pair: -pair[1])


def _logits(row: list[float]) -> list[float]:
    return (np.log(row) + 2).tolist()


LAYOUTS: dict[str, Callable[[list[float]], Any]] = {
    "map": lambda row: {"probabilities": named(row)},
    "nested": lambda row: {"result": {"topic/scores": named(row)}},
    "flat": named,
    "prefixed": lambda row: {f"prob_{name}": score for name, score in named(row).items()},
    "percent": lambda row: {"shares": named([100 * score for score in row])},
    "logits": lambda row: {"raw": named(_logits(row))},
    "logprobs": lambda row: {"lp": named(np.log(row).tolist())},
    "objects": lambda row: {"top": [{"Name": n, "Confidence": s} for n, s in ranked(row)]},
    "pairs": lambda row: {"results": [ranked(row)]},
    "two lists": lambda row: dict(
        zip(("labels", "scores"), zip(*ranked(row), strict=True), strict=True)
    ),
    "best beside all": lambda row: {"label": ranked(row)[0][0], "score": max(row), "p": named(row)},
    "triton": lambda row: {"outputs": [{"data": [f"{s}:0:{n}" for n, s in ranked(row)]}]},
    "vector": lambda row: {"predictions": [row]},
    "indices": lambda row: {"p": {f"LABEL_{at}": score for at, score in enumerate(row)}},
    "ranked indices": lambda row: {
        "at": [CLASSES.index(n) for n, _ in ranked(row)],
        "p": sorted(row)[::-1],
    },
    "spark": lambda row: {
        "rawPrediction": {"type": 1, "values": _logits(row)},
        "probability": {"type": 1, "values": row},
    },
    "tensors": lambda row: {"outputs": [{"data": _logits(row)}, {"data": row}]},
}
WITHOUT_NAMES = {"vector", "indices", "ranked indices", "spark", "tensors"}


def messages(layout: str = "map", count: int = 40, seed: int = 0) -> list[dict[str, Any]]:
    return [{"id": f"t-{at}", **LAYOUTS[layout](row)} for at, row in enumerate(scores(count, seed))]


def records(values: list[Any], keys: list[str] | None = None) -> Records:
    return Records(
        [each if isinstance(each, bytes) else json.dumps(each).encode() for each in values],
        [key.encode() for key in keys] if keys else [None] * len(values),
        [None] * len(values),
    )


def decisions(policy: Policy, sample: Records) -> list[tuple[str, str, float]]:
    decided = decide_outputs(policy, sample)
    nodes = map(policy.tree.name, decided.place.tolist())
    return list(zip(decided.ids, nodes, decided.confidence.round(3).tolist(), strict=True))
