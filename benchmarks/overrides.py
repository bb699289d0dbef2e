"""What overrides cost the router: `python -m benchmarks.overrides [--release CHECKOUT]`.

Valgrind counts the instructions of the router's step, so other work on the machine does not matter.
The step leaves out Kafka's client, which overrides give no more work. So a whole router's ratio is
lower than the step's. Outputs and their fields are simulated.
"""

import argparse
import json
import random
import re
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.workloads import clinc150, seven

WORKLOADS = {7: (seven, 4000), 150: (clinc150, 1000)}
"""By leaves, with a batch's size."""
TARGETS = {
    (7, 0): 1.02,
    (150, 0): 1.02,
    (7, 10): 1.3,
    (150, 10): 1.1,
    (7, 200): 2,
    (150, 200): None,
}
"""By leaves and overrides, the most CPU of a whole router over that of the release."""
TIERS = ["free", "free", "free", "silver", "gold", "platinum"]

# Each checkout runs this with its own step. Valgrind writes its counts at each `getppid`.
_COUNTED = """
import json, os, sys
from benchmarks.router_step import RouterStep

with open(sys.argv[1]) as file:
    cases = json.load(file)
for policy, texts in cases:
    step, (*warm_up, batch) = RouterStep(policy), [[t.encode() for t in each] for each in texts]
    for each in warm_up:
        step.route(each)
    os.getppid()
    step.route(batch)
    os.getppid()
    assert step.decisions == sum(map(len, texts))
"""


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--release", type=Path, help="a checkout with a .venv, to compare with")
    release = parser.parse_args().release
    counts = count(sys.executable, Path(__file__).parents[1], list(TARGETS))
    base = counts
    if release:
        base = count(release / ".venv/bin/python", release, [(each, 0) for each in WORKLOADS])
    against = "the release" if release else "none"
    print(f"| leaves | overrides | the step's instructions | over {against} | a router's target |")
    print("|---|---|---|---|---|")
    for (leaves, overrides), own in counts.items():
        ratio, target = own / base[leaves, 0], TARGETS[leaves, overrides] or ""
        print(f"| {leaves} | {overrides} | {own:,.0f} | {ratio:.3f} | {target} |")


def count(python, checkout, cases):
    """Each case's instructions for one output."""
    with tempfile.TemporaryDirectory() as folder:
        given = Path(folder, "cases.json")
        given.write_text(json.dumps([[policy_of(*case), batches_of(case[0])] for case in cases]))
        valgrind = ["valgrind", "-q", "--tool=callgrind", "--dump-before=getppid"]
        command = [
            *valgrind,
            f"--callgrind-out-file={folder}/counts",
            python,
            "-c",
            _COUNTED,
            given,
        ]
        steady = ["env", "PYTHONHASHSEED=0", "OPENBLAS_NUM_THREADS=1", "PYTHONDONTWRITEBYTECODE=1"]
        subprocess.run([*steady, *command], cwd=checkout, check=True)
        dumps = sorted(Path(folder).glob("counts.*"), key=lambda each: int(each.suffix[1:]))
        totals = [int(re.search(r"^summary: (\d+)", d.read_text(), re.M)[1]) for d in dumps[1::2]]
    return {case: n / WORKLOADS[case[0]][1] for case, n in zip(cases, totals, strict=True)}


def batches_of(leaves):
    """Two to warm up, and one to count. One output in twenty has no customer."""
    (workload, size), draw = WORKLOADS[leaves], random.Random(0)

    def output(number):
        fields = {"lang": f"l{draw.randrange(70)}", "amount": round(draw.expovariate(1 / 500), 2)}
        fields["customer"] = {"tier": draw.choice(TIERS)} if number % 20 else None
        text = json.dumps(fields, separators=(",", ":"))
        return f"{text[:-1]},{workload().output(number)[1:].decode()}"

    return [list(map(output, range(n * size, (n + 1) * size))) for n in range(3)]


def policy_of(leaves, count):
    """Of every ten overrides, one sets the node, three the limits and six the topic."""
    policy = WORKLOADS[leaves][0]().policy
    departments = policy["taxonomy"]["edges"][policy["taxonomy"]["root"]]

    def override(number):
        lang, node = f"l{number % 70}", departments[number % len(departments)]
        if number % 10 == 0:
            return {"when": {"probability": {node: 0.2}, "/lang": lang}, "to": node}
        if number % 10 <= 3:
            amount = {"at_least": 2000 * (1 - number / count)}
            when = {"/customer/tier": ["gold", "platinum"], "/amount": amount}
            return {"when": when, "thresholds": 0.9 - number / 1000}
        if number % 10 <= 6:
            return {"when": {"/lang": lang}, "routes": {node: f"desk.{number}"}}
        return {"when": {"/lang": [lang, "other"]}, "topic": f"desk.{number}"}

    overrides = [{"name": f"override-{number}"} | override(number) for number in range(count)]
    return policy | ({"overrides": overrides} if count else {})


if __name__ == "__main__":
    main()
