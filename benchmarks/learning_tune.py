"""What Dirichlet calibration gains in `tune`, and what it costs to fit and to apply.

    python -m benchmarks.learning_tune DATA

DATA holds the folders `learning` and `clinc150`. Each function returns its figures. A model is
tuned to 5% on rows drawn without replacement, and judged on all of its other rows.
"""

import argparse
import multiprocessing
import time
from concurrent.futures import ProcessPoolExecutor
from functools import cache
from pathlib import Path
from statistics import median

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks import layouts
from benchmarks.router_step import RouterStep
from benchmarks.workloads import clinc150
from taxoroute.calibration import FOLDS, Dirichlet
from taxoroute.evaluation import Ratio
from taxoroute.files import InputFile
from taxoroute.hierarchy import ROOT, Scores
from taxoroute.policy import DEFAULT_MODEL, load_policy
from taxoroute.traffic import FileSource, Traffic
from taxoroute.traffic.sample import draw_sample
from taxoroute.tuning import NotCertifiedError, Sample, tune
from taxoroute.tuning.calibrators import choose_method
from taxoroute.tuning.cross_fit import cross_fit
from taxoroute.tuning.fitting import FITTING_SHARE
from taxoroute.tuning.thresholds import choose_thresholds
from taxoroute.tuning.trial import Trial
from tests.tuning.held_out import GOAL

STREAMS = ("zero-shot", "few-shot")
MODELS = (*STREAMS, "logreg", "naive_bayes", "forest")
FEW_LABELS = (500, 1000, 2000, 3000)


def against_logistic_regression(data, models=STREAMS, labels=6000, seeds=9):
    """By model, the median `triage` and `error` under `auto`, and `rival_triage` and `rival_error`.

    The rival is scikit-learn's `LogisticRegression(C=0.1)` on the log scores. It is fitted on the
    rows that `tune` fitted on, and certified on the same others, by the same search.
    """
    found = {}
    for name in models:
        runs = []
        for seed in range(seeds):
            policy, labelled, later = _drawn(data, name, labels, seed)
            tuning = tune(policy, labelled, GOAL, seed=seed)
            fitting = np.random.default_rng(seed).permutation(labels) < tuning.fitting_rows
            rival = _logistic_regression(policy.model(DEFAULT_MODEL), labelled, fitting, later)
            runs.append((*_judged(tuning.policy.model(DEFAULT_MODEL), later), *rival))
        keys = "triage", "error", "rival_triage", "rival_error"
        found[name] = dict(zip(keys, np.median(runs, axis=0).tolist(), strict=True))
    return found


def against_simple_methods(data, models=MODELS, sizes=FEW_LABELS, seeds=9):
    """By model and labels, the median `triage` under `auto`, and `simple_triage` and their `ratio`.

    The second is `auto` without Dirichlet calibration, on a 30% split, as in release 0.2.
    `dirichlet` is the share of the seeds in which `auto` took it. A refusal counts as all triage.
    """
    found = {}
    for name in models:
        for labels in sizes:
            runs = [_both_ways(*_drawn(data, name, labels, seed), seed) for seed in range(seeds)]
            triage, simple, taken = zip(*runs, strict=True)
            found[name, labels] = {
                "triage": median(triage),
                "simple_triage": median(simple),
                "ratio": median(triage) / median(simple),
                "dirichlet": sum(taken) / seeds,
            }
    return found


def large_fit(data, rows=20_000):
    """The `seconds`, `cpu_seconds` and `peak_mb` of a fit with its search for the penalty.

    The peak is that of a whole new process, on one core. The rows are the zero-shot model's, whose
    search is the longest. Those past its 15,000 are simulated: its first ones, with noise added.
    """
    _, sample = _read(data, "zero-shot")
    ((values, nodes),) = sample.groups
    more = values[: max(rows - len(values), 0)]
    noisy = more * np.exp(np.random.default_rng(0).normal(0, 0.1, more.shape))
    values = np.vstack([values, noisy / noisy.sum(axis=1, keepdims=True)])[:rows]
    sample = Sample([Scores(values, nodes)], [*sample.truths, *sample.truths][:rows])
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        return process.submit(_timed_fit, data, sample).result()


def router_cpu(size=1000, batches=200):
    """By layout, the `plain_us` and `calibrated_us` of an output at 150 leaves, and their `ratio`.

    This is the router's step alone. Kafka's client adds the same to both, which lowers the ratio.
    """
    matrix, classes = clinc150().matrix()
    calibration = {"calibration": Dirichlet.fit(matrix, clinc150().truths, classes).to_data()}
    found = {}
    for name, workload in {
        "map": clinc150(),
        "vector": clinc150().written_as(layouts.VECTOR),
    }.items():
        inputs = [list(map(workload.output, range(n * size, (n + 1) * size))) for n in range(4)]
        steps = RouterStep(workload.policy), RouterStep(workload.policy | calibration)
        with threadpool_limits(1):  # As the command sets it.
            for number in range(batches):
                for step in steps:
                    step.route(inputs[number % len(inputs)])
        plain, calibrated = (step.cpu_seconds / step.decisions * 1e6 for step in steps)
        found[name] = {"plain_us": plain, "calibrated_us": calibrated, "ratio": calibrated / plain}
    return found


def simple_method(policy, labelled, seed):
    """What `auto` would choose, were there no Dirichlet calibration."""
    random = np.random.default_rng(seed)
    fitting, _ = labelled.split(FITTING_SHARE, random)
    return choose_method(policy.model(DEFAULT_MODEL), fitting, random)


def _both_ways(policy, labelled, later, seed):
    def tuned(method):
        try:
            tuning = tune(policy, labelled, GOAL, calibration=method, seed=seed)
        except NotCertifiedError:
            return 1.0, None
        return _judged(tuning.policy.model(DEFAULT_MODEL), later)[0], tuning.method

    triage, method = tuned("auto")
    return triage, tuned(simple_method(policy, labelled, seed))[0], method == Dirichlet.method


def _logistic_regression(model, labelled, fitting, later):
    from sklearn.linear_model import LogisticRegression
    from sklearn.model_selection import cross_val_predict

    def logs(sample):
        """Centring changes only the intercepts, and lets its solver converge."""
        return np.log(np.maximum(sample.groups[0].values, 1e-6)) - centre

    def mapped(sample, chances):
        return Sample([Scores(chances, regression.classes_)], sample.truths)

    seen, certifying = labelled.select(fitting), labelled.select(~fitting)
    centre = np.log(np.maximum(seen.groups[0].values, 1e-6)).mean(axis=0)
    labels = [truth.node for truth in seen.truths]
    regression = LogisticRegression(C=0.1, max_iter=300).fit(logs(seen), labels)
    held_out = cross_val_predict(regression, logs(seen), labels, cv=3, method="predict_proba")
    certifying, later = (mapped(s, regression.predict_proba(logs(s))) for s in (certifying, later))
    trials = Trial(model, mapped(seen, held_out)), Trial(model, certifying)
    threshold = choose_thresholds(*trials, 0 * model.thresholds, GOAL).thresholds[0]
    return _judged(model, later, np.full_like(model.thresholds, threshold))


def _judged(model, sample, thresholds=None):
    """The share in triage, and the error among the others."""
    trial = Trial(model, sample)
    places = trial.decide(model.thresholds if thresholds is None else thresholds).place
    error = Ratio(int(trial.wrong(places, GOAL.error).sum()), int((places != ROOT).sum()))
    return float((places == ROOT).mean()), error.value or 0.0


def _timed_fit(data, sample):
    model = load_policy(data / "learning" / "policy.json").model(DEFAULT_MODEL)
    with threadpool_limits(1):
        began, cpu = time.perf_counter(), time.process_time()
        cross_fit(model, sample, np.arange(len(sample)) % FOLDS)
        seconds, cpu = time.perf_counter() - began, time.process_time() - cpu
    status = Path("/proc/self/status").read_text()
    peak_kb = int(status.partition("VmHWM:")[2].split()[0])
    return {"seconds": seconds, "cpu_seconds": cpu, "peak_mb": peak_kb * 1024 / 1e6}


def _drawn(data, name, labels, seed):
    policy, sample = _read(data, name)
    chosen = np.random.default_rng([labels, seed]).permutation(len(sample)) < labels
    return policy, sample.select(chosen), sample.select(~chosen)


@cache
def _read(data, name):
    folder = data / ("learning" if name in STREAMS else "clinc150")
    policy, (labels,) = load_policy(folder / "policy.json"), folder.glob("labels.jsonl*")
    groups, truths = [], []
    for part in [name] if name in STREAMS else [f"{name}.cal", f"{name}.test"]:
        outputs = FileSource(InputFile(folder / f"{part}.jsonl.gz"), "outputs")
        traffic = Traffic(outputs, FileSource(InputFile(labels), "labels"))
        sample = draw_sample(policy, DEFAULT_MODEL, traffic).sample
        groups, truths = [*groups, *sample.groups], [*truths, *sample.truths]
    values = np.vstack([group.values for group in groups])
    return policy, Sample([Scores(values, groups[0].nodes)], truths)


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("data", type=Path)
    data = parser.parse_args().data
    with threadpool_limits(1):
        for measure in (against_logistic_regression, against_simple_methods):
            _show(measure(data))
    _show({"a fit of 20,000 rows": large_fit(data)})
    _show(router_cpu())


def _show(table):
    for case, figures in table.items():
        print(case, *(f"{name} {value:.3g}" for name, value in figures.items()), sep=", ")


if __name__ == "__main__":
    main()
