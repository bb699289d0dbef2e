"""What the tables call each case."""

from benchmarks.plan import FAR_MS, NETWORK_RACES, OVERRIDES

TITLES = {
    "7": "7 leaves",
    "150": "150 leaves",
    "1000": "1,000 leaves",
    "top5": "top 5 of 1,000",
    "objects": "top 5 as objects",
    "vector": "vector of 1,000",
    "tensor": "tensor of 1,000",
    "avro": "Avro, 1,000 floats, `emit: original`",
    "protobuf": "Protobuf, 1,000 floats, `emit: original`",
    "avro-150": "Avro, map of 150, routed as JSON",
    "protobuf-150": "Protobuf, map of 150, routed as JSON",
    "calibrated": "150 leaves, calibrated",
    "whole": "whole job, 7 leaves",
    "whole-one-process": "whole job, 7 leaves, `--processes 1`",
    "whole-150": "whole job, 150 leaves",
    "latency": "1,000 outputs/s",
    "idle": "idle",
    "store-2m": "2 million stored",
    "store-20m": "20 million stored",
    "library": "150 leaves, in memory",
}
HISTORY_COMMANDS = ("export", "tune", "evaluate", "mistakes")
_OTHER_TITLES = {
    "history-made": "routing and scoring 500,000 labelled outputs of 64 classes",
    **{f"history-{each}": f"`{each}` on that installation" for each in HISTORY_COMMANDS},
    **{
        f"history-{command}-{form}": f"`{command}` on 200,000 such outputs in {name}"
        for command in ("evaluate", "route")
        for form, name in (("jsonl", "JSON Lines"), ("parquet", "Parquet"))
    },
    **{case: f"{TITLES[n]}, {ms} ms away" for case, (n, ms) in NETWORK_RACES.items()},
    "network-departments": f"200 departments at 300 outputs a second, {FAR_MS} ms away",
    "network-evaluate": f"`evaluate --from-kafka` at 150 leaves, {FAR_MS} ms away",
    "network-compressed": f"a backlog compressed a hundredfold, {FAR_MS} ms away",
    "network-turns-compressed": f"a plain backlog that turns so compressed, {FAR_MS} ms away",
    "versions": "5,000 policy versions",
    "graph-yaml": "`policy check` of a graph of 75,000 nodes, in YAML",
    "graph-json": "`policy check` of that graph in JSON",
    "graph-live": "that graph, published to a worker at 1,000 outputs a second",
    "policies-1": "decisions under 1 policy",
    "policies-150": "decisions under 150 policies",
    "policies-5000": "decisions under 5,000 policies",
    "many-ids": "a million ids",
    "one-id": "one id a million times",
    "id-models": "one id from a million models",
    "model-names-1": "one undeclared model",
    "model-names-all": "a new model in every output",
    "evaluate-300k": "`evaluate` on 300,000 outputs",
    "evaluate-1m": "`evaluate` on a million outputs",
    "explain-1m": "`explain` of an id sent a million times",
    "init-vector": "`init` on 20,000 vectors of 1,000 classes",
    "init-map": "`init` on as many maps",
    "mistakes-1m": "`mistakes` over a million labelled decisions",
    "mistakes-1m-singly": "`mistakes` over as many, each in a ledger record of its own",
    **{
        f"{what}-{leaves}-{case}": f"{title}, {leaves} leaves, {word} `hold`"
        for what, title in (("step", "router's step alone"), ("router", "router"))
        for leaves in ("7", "150")
        for case, word in (("fixed", "without"), ("held", "with"))
    },
    **{
        f"{what}-{leaves}-{case}": f"{title}, {leaves} leaves, {traffic}"
        for what, title in (("step", "router's step alone"), ("router", "router"))
        for leaves in ("7", "150")
        for case, traffic in (("plain", "no triage or audit"), ("people", "10% triage, 10% audit"))
    },
    **{
        f"overrides-{leaves}-{count}": f"router, {leaves} leaves, {count or 'no'} overrides"
        for leaves, counts in OVERRIDES.items()
        for count in counts
    },
    "step-small-fixed": "router's step alone, batches of 15, without `hold`",
    "step-small-held": "router's step alone, batches of 15, with `hold`",
    **{
        f"{encoding.lower()}-{leaves}": f"{encoding}, {form}, routed as JSON"
        for leaves, form in (("7", "map of 7"), ("1000", "1,000 floats"))
        for encoding in ("Avro", "Protobuf")
    },
    "console-paused": "console, ten reviewers who pause for half a second",
    "console-unpaused": "console, ten reviewers who never pause",
    "console-search-paused": "console, ten reviewers who search, and pause for half a second",
    "console-search-unpaused": "console, ten reviewers who search, and never pause",
    "console-batch": "console, 500 tickets sent together beside ten reviewers",
    "console-report": "console, the week's report",
    "overview-7": "the console's overview, 7 leaves",
    "overview-top5": "the console's overview, top 5 of 1,000",
    "console-rebuild": "console, rebuilding from a deleted folder",
    "scrapes-idle": "200 departments and 20 models, before any traffic",
    "scrapes-filled": "200 departments and 20 models, with every outcome at every depth",
    "all-roles": "router, scorer and tuner in one worker",
    "backtest": "`backtest` of 200,000 outputs at 150 leaves",
}
CONSOLE_ANSWERS = {
    "review_p95_ms": "a review and the next ticket",
    "filter_p95_ms": "a filtered queue",
    "search_p95_ms": "a search for a node",
    "overview_p95_ms": "the overview",
    "policy_p95_ms": "the policy page",
}
CONSOLE_LISTS = {
    "list_p95_ms": "a page of the list",
    "words_p95_ms": "a search by words",
    "everywhere_p95_ms": "a word in every ticket",
    "filtered_p95_ms": "that word with filters",
    "limited_p95_ms": "a limited reviewer's list or search",
    "like_p95_ms": "more like this",
    "settled_p95_ms": "that word among settled tickets too",
}


def title_of(case):
    return TITLES.get(case) or _OTHER_TITLES.get(case, case)
