"""`taxoroute init`, start-up included, on 20,000 simulated outputs of 1,000 classes."""

import numpy as np
import orjson

from benchmarks.commands import run_capped

OUTPUTS, CLASSES, DEPARTMENTS = 20_000, 1000, 20
MOST_CPU_SECONDS = 60
NAMES = [f"class-{number}" for number in range(CLASSES)]
FORMS = {
    "vector": (lambda row: row, ["--classes", "classes"]),
    "map": (lambda row: dict(zip(NAMES, row, strict=True)), []),
}


def measure(bench):
    count = bench.plan.count(OUTPUTS)
    (bench.folder / "classes").write_text("\n".join(NAMES))
    for name, (form, flags) in FORMS.items():
        _write_outputs(bench.folder / "outputs", form, count)
        for _ in range(bench.plan.rounds):
            arguments = ["init", "outputs", "--replace", *flags]
            done, figures = run_capped(bench.folder, arguments, MOST_CPU_SECONDS)
            assert done.returncode == 0, done.stderr
            assert f"outputs  {count:,}\n" in done.stdout, done.stdout
            assert f"{DEPARTMENTS} departments" in done.stdout, done.stdout
            bench.results.add(f"init-{name}", "worker", figures)
    (bench.folder / "outputs").unlink()


def _write_outputs(path, form, count):
    random = np.random.default_rng(0)
    with path.open("wb") as file:
        for number in range(count):
            is_near = np.arange(CLASSES) % DEPARTMENTS == number % DEPARTMENTS
            weights = np.exp(2 * random.normal(size=CLASSES) + 5 * is_near)
            scores = form((weights / weights.sum()).tolist())
            file.write(orjson.dumps({"id": f"t-{number}", "probabilities": scores}) + b"\n")
