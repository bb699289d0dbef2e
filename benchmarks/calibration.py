"""The figures of docs/tuning.md.

    python -m benchmarks.calibration quality DATA   what tune and each method reach, over 20 seeds
    python -m benchmarks.calibration speed DATA     fitting and applying, beside HiClass

DATA is a folder with policy.json, labels.jsonl, and MODEL.cal.jsonl.gz and MODEL.test.jsonl.gz for
each model. The first fits and certifies, the second judges.
"""

import argparse
import time
import warnings
from dataclasses import replace
from pathlib import Path

import numpy as np

from taxoroute.calibration import METHODS
from taxoroute.policy import DEFAULT_MODEL, Policy, load_policy
from taxoroute.tuning.calibrators import NONE, fit_calibrator
from taxoroute.tuning.fitting import FITTING_SHARE
from tests.tuning.held_out import GOAL, leaf_figures, middle, over_seeds, read_sample

MODELS = ("logreg", "naive_bayes", "forest")
HICLASS_NAMES = {
    "platt": "sigmoid",
    "beta": "beta",
    "isotonic": "isotonic",
    "venn-abers": "ivap",
    "cross-venn-abers": "cvap",
}


def flattened(policy):
    """The same leaves with no departments: the top leaf if it clears, else triage."""
    leaves = [policy.tree.key(place) for place in np.flatnonzero(policy.tree.is_leaf)]
    return Policy({"taxonomy": {"root": "root", "edges": {"root": leaves}}, "thresholds": 0})


def print_tuning(data, seeds):
    policy = load_policy(data / "policy.json")
    print(f"tune: {GOAL}. Medians over {seeds} seeds.\n")
    header(
        "model",
        *("routed error", "expected", "coverage", "hR", "ECE", "seeds over 5%", "chosen"),
        *("flat: routed error", "flat: coverage"),
    )
    for name in MODELS:
        tree, flat = (over_seeds(data, name, each, seeds) for each in (policy, flattened(policy)))
        methods = [run["method"] for run in tree]
        row(
            name,
            *(f"{middle(tree, key):.1%}" for key in ("routed_error", "expected_error", "coverage")),
            *(f"{middle(tree, key):.3f}" for key in ("hR", "ece")),
            sum(run["routed_error"] > GOAL.max_error for run in tree),
            ", ".join(f"{method} {methods.count(method)}" for method in sorted(set(methods))),
            *(f"{middle(flat, key):.1%}" for key in ("routed_error", "coverage")),
        )


def print_methods(data, seeds):
    policy = load_policy(data / "policy.json")
    model = policy.model(DEFAULT_MODEL)
    cells = {method: [] for method in (NONE, *METHODS)}
    for name in MODELS:
        cal, test = (read_sample(data, f"{name}.{part}", policy) for part in ("cal", "test"))
        splits = [cal.split(FITTING_SHARE, np.random.default_rng(s))[0] for s in range(seeds)]
        for method, found in cells.items():
            fitted = (fit_calibrator(method, model, rows) for rows in splits)
            runs = [leaf_figures(replace(model, calibrator=each), test) for each in fitted]
            found.append(f"{middle(runs, 'ece'):.3f} / {middle(runs, 'log_loss'):.3f}")
    print(f"\nECE / log loss, fitted on {len(splits[0])} rows. Medians over {seeds} seeds.\n")
    header("method", *MODELS)
    for method, found in cells.items():
        row(method, *found)


def print_speed(data, rows):
    from hiclass._calibration.Calibrator import _Calibrator

    policy = load_policy(data / "policy.json")
    cal, test = (read_sample(data, f"logreg.{part}", policy) for part in ("cal", "test"))
    classes = cal.groups[0].nodes
    scores, new = cal.groups[0].values[:rows], test.groups[0].values[:rows]
    labels = np.array([truth.node for truth in cal.truths])[:rows]
    order = np.argsort(classes)
    classes, scores, new = classes[order], scores[:, order], new[:, order]

    print(
        f"Seconds to fit {len(scores)} outputs of {len(classes)} classes, and apply to {len(new)}."
    )
    print('"Per class" gives every class its own curve, as HiClass does.\n')
    header("method", "fit", "per class", "HiClass", "apply", "per class", "HiClass")
    METHODS["beta"].fit(scores[:50], labels[:50], classes)  # imports SciPy
    for method, kind in METHODS.items():
        fits = [timed(kind.fit, scores, labels, classes)]
        if method in HICLASS_NAMES:
            fits.append(timed(kind.fit, scores, labels, classes, min_examples=1))
        applies = [min(timed(each.apply, new)[1] for _ in range(3)) for each, _ in fits]
        if method in HICLASS_NAMES:
            theirs = _Calibrator(scores_as_model(classes), HICLASS_NAMES[method])
            with warnings.catch_warnings(action="ignore"):
                fits.append(timed(theirs.fit, scores, labels))
                applies.append(timed(theirs.predict_proba, new)[1])
        gap = ["-"] * (3 - len(fits))
        row(method, *(f"{s:.4f}" for _, s in fits), *gap, *(f"{s:.4f}" for s in applies), *gap)


def scores_as_model(classes):
    """A classifier whose input is its output, so that only calibration is timed."""
    from sklearn.base import BaseEstimator, ClassifierMixin

    class Scores(ClassifierMixin, BaseEstimator):
        classes_ = classes

        def fit(self, scores, labels):
            return self

        def predict_proba(self, scores):
            return scores

    return Scores()


def timed(call, *arguments, **options):
    start = time.perf_counter()
    return call(*arguments, **options), time.perf_counter() - start


def header(*titles):
    row(*titles)
    row(*["---"] * len(titles))


def row(*cells):
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("part", choices=("quality", "speed"))
    parser.add_argument("data", type=Path)
    parser.add_argument("--seeds", type=int, default=20, help="for quality")
    parser.add_argument("--rows", type=int, help="for speed: use only this many")
    arguments = parser.parse_args()
    if arguments.part == "speed":
        print_speed(arguments.data, arguments.rows)
    else:
        print_tuning(arguments.data, arguments.seeds)
        print_methods(arguments.data, arguments.seeds)


if __name__ == "__main__":
    main()
