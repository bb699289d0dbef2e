"""What a data scientist would write: `script.py POLICY OUTPUTS [LABELS]`, with orjson and NumPy.

With labels it counts outcomes, and without them it routes. It checks nothing, and holds all labels.
"""

import sys
from collections import Counter
from itertools import islice
from pathlib import Path

import numpy as np
import orjson

policy = orjson.loads(Path(sys.argv[1]).read_bytes())
edges, paths = policy["taxonomy"]["edges"], [[policy["taxonomy"]["root"]]]
for path in paths:
    paths += [[*path, child] for child in edges.get(path[-1], ())]
leaves = {path[-1]: path for path in paths if path[-1] not in edges}
under = np.array([[path[-1] in leaf for path in paths] for leaf in leaves.values()], float)
labels = map(orjson.loads, Path(sys.argv[3]).read_bytes().splitlines()) if sys.argv[3:] else ()
truths, outcomes = {label["id"]: leaves[label["label"]] for label in labels}, Counter()

with Path(sys.argv[2]).open("rb") as lines:
    while outputs := [orjson.loads(line) for line in islice(lines, 1000)]:
        sums = np.array([[each["probabilities"][n] for n in leaves] for each in outputs]) @ under
        # Above a half, the nodes that clear lie on one path, and the last is the deepest.
        places = (np.arange(len(paths)) * (sums >= policy["thresholds"] - 1e-7)).argmax(axis=1)
        for output, place, row in zip(outputs, places.tolist(), sums, strict=True):
            path = paths[place]
            if not truths:
                routed = {"node": path[-1], "path": path, "confidence": float(row[place])}
                sys.stdout.buffer.write(orjson.dumps(routed | {"input": output}) + b"\n")
            elif truth := truths.get(output["id"]):
                wrong = "wrong_within" if path[:2] == truth[:2] else "wrong_department"
                outcomes["correct" if path[-1] in truth else wrong] += 1
if truths:
    sys.stdout.buffer.write(orjson.dumps({"outcomes": outcomes}))
