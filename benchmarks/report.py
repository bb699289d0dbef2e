"""The tables and the plot of README.md. As a program, it writes them from results.json."""

import statistics
from pathlib import Path

from benchmarks.goals import judge_goals
from benchmarks.plan import FULL, NETWORK_RACES
from benchmarks.results import Results, number
from benchmarks.titles import CONSOLE_ANSWERS, CONSOLE_LISTS, TITLES, title_of

PAGE = Path(__file__).with_name("README.md")
PLOT = "performance.svg"
BEGIN, END = "<!-- results: written by `make bench` -->", "<!-- end of results -->"
BACKLOG_CASES = (*FULL.workloads, "whole", "whole-one-process", "whole-150")
BY_CONTENDER = {
    "cpu_us": "CPU per output, µs",
    "per_second": "Outputs per second",
    "peak_mb": "Peak memory, MB",
}
OTHER_FIGURES = {
    "p50_ms": "median latency, ms",
    "p99_ms": "p99 latency, ms",
    "core_percent": "% of a core",
    "rebuilt_per_second": "decisions rebuilt per second",
    "disk_mb": "disk per million decisions, MB",
    "label_us": "CPU per label, µs",
    "scrape_ms": "scrape, ms",
    "peak_mb": "peak memory, MB",
    "row_us": "time per row, µs",
}
UNITS = {
    "cpu_us": "µs of CPU an output",
    "per_second": "outputs a second",
    "decision_us": "µs a decision",
    "label_us": "µs a label",
    "seconds": "s",
    "p50_ms": "ms of median latency",
    "p99_ms": "ms at p99",
    "aborted": "aborted transactions",
    "history_seconds": "s for `policy history`",
    "publish_seconds": "s to publish",
    "rollback_seconds": "s to roll back",
    "takeover_seconds": "s until it routes",
    "longest_delay_ms": "ms for the slowest output meanwhile",
    "slowest_probe_ms": "ms for the slowest probe",
    "slowest_ms": "ms for the slowest of all",
    "scrape_mb": "MB a scrape",
    "scrape_ms": "ms a scrape",
    "status_ms": "ms for `/status.json` among scrapes",
    "page_ms": "ms for the page among scrapes",
    **{figure: f"ms at p95 for {what}" for figure, what in CONSOLE_ANSWERS.items()},
    **{figure: f"ms at p95 for {what}" for figure, what in CONSOLE_LISTS.items()},
    "report_p95_ms": "ms at p95 for the page or the CSV",
    "counted_per_second": "decisions a CPU second",
    "followed_per_second": "with the queues' reading of the labels",
    "batch_seconds": "s to confirm and send",
    "queues_seconds": "s until the queues are whole",
    "overview_seconds": "s until the overview is too",
    "searchable_seconds": "s until the search is too",
    "reviews_per_second": "reviews a second",
    "peak_mb": "MB",
}
COLOURS = {"floor": "#b0b0b0", "worker": "#0072b2", "streams": "#e69f00", "quix": "#cc79a7"}


def write_report(results, folder):
    """Write the page, with these results in their place, and its plot."""
    (folder / PAGE.name).write_text(page_with(results), encoding="utf-8")
    if cases := _backlog_cases(results):
        raced = [case for case in cases if len(results.cases[case]) > 1]
        _plot(results, raced or cases, folder / PLOT)


def page_with(results):
    blocks = [f"Machine: {results.machine}."]
    if cases := _backlog_cases(results):
        blocks += ["### Under a backlog", f"![CPU per output, by workload and contender]({PLOT})"]
        blocks += [_by_contender(results, cases, figure) for figure in BY_CONTENDER]
    blocks += [
        *_across_a_network(results),
        *("### Latency, the store and the library", _other_figures(results)),
        *_sizing(results),
        *("### Other cases", _other_cases(results)),
        *("### Goals", *_goals(results)),
    ]
    before, rest = PAGE.read_text(encoding="utf-8").split(BEGIN)
    return "\n\n".join([before + BEGIN, *blocks, END + rest.split(END)[1]])


def _backlog_cases(results):
    return [case for case in BACKLOG_CASES if case in results.cases]


def _goals(results):
    rows = judge_goals(results)
    missed = sum(verdict == "missed" for *_, verdict in rows)
    table = _table(["Goal", "measured", "bound", ""], rows)
    return f"The worker misses {missed} of these {len(rows)} goals.", table


def _by_contender(results, cases, figure):
    def row(case):
        about = f" ({results.descriptions[case]})" if case in results.descriptions else ""
        cells = (_spread(results.rounds(case, name, figure)) for name in FULL.contenders)
        return [title_of(case) + (about if figure == "cpu_us" else ""), *cells]

    return _table([BY_CONTENDER[figure], *FULL.contenders], map(row, cases))


def _across_a_network(results):
    cases = [case for case in NETWORK_RACES if case in results.cases]
    tables = [_by_contender(results, cases, figure) for figure in ("per_second", "peak_mb")]
    return ["### Across a network", *tables] if cases else []


def _other_figures(results):
    rows = [
        [TITLES[case], title, contender, _spread(figures[figure])]
        for case, contenders in results.cases.items()
        for figure, title in OTHER_FIGURES.items()
        for contender, figures in contenders.items()
        if case in TITLES and case not in BACKLOG_CASES and figure in figures
    ]
    return _table(["Case", "figure", "of", "measured"], rows)


def _sizing(results):
    def row(name):
        def medians(figure, convert=float):
            found = (results.median(f"sizing-{name}", f"workers-{n}", figure) for n in (1, 2))
            return [number(float(f"{convert(each):.3g}")) for each in found if each]

        speeds = medians("cpu_us", lambda cost: 1e6 / cost), medians("per_second")
        sizes = (medians(f"{where}_bytes")[0] for where in ("state", "ledger", "routed"))
        return [TITLES[name], *map(" / ".join, (*speeds, medians("peak_mb"))), *sizes]

    heads = [
        *("One worker / two", "outputs a second for each core", "outputs a second in all"),
        *("peak MB of each", "state, bytes an output", "ledger", "routed"),
    ]
    names = [name for name in FULL.workloads if f"sizing-{name}" in results.cases]
    return ["### Sizing", _table(heads, map(row, names))] if names else []


def _other_cases(results):
    def measured(case):
        found = ((results.rounds(case, "worker", f), unit) for f, unit in UNITS.items())
        return "; ".join(f"{_spread(values)} {unit}" for values, unit in found if values)

    cases = (case for case in results.cases if case not in TITLES and not case.startswith("sizing"))
    rows = [[title_of(case), measured(case)] for case in cases if case not in NETWORK_RACES]
    return _table(["Awkward input, the tuner, encodings and the console", "measured"], rows)


def _spread(values):
    if len(values) < 2:
        return "".join(map(number, values))
    return f"{number(statistics.median(values))} ({number(min(values))}–{number(max(values))})"


def _table(heads, rows):
    return "\n".join(f"| {' | '.join(row)} |" for row in (heads, ["---"] * len(heads), *rows))


def _plot(results, cases, file):
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    heights = [len(results.cases[case]) for case in cases]
    figure = Figure(figsize=(8, 0.5 + 0.3 * len(cases) + 0.24 * sum(heights)), layout="constrained")
    figure.suptitle("CPU per output in µs: median and range. Each panel has its own scale.")
    panels = figure.subplots(len(cases), squeeze=False, height_ratios=heights)
    for axes, case in zip(panels.flat, cases, strict=True):
        for name in (name for name in COLOURS if name in results.cases[case]):
            values = results.rounds(case, name, "cpu_us")
            median = statistics.median(values)
            reach = [[median - min(values)], [max(values) - median]]
            bars = axes.barh(name, median, xerr=reach, color=COLOURS[name])
            axes.bar_label(bars, [number(median)], padding=4)
        axes.set_title(TITLES[case], loc="left", fontsize="medium", fontweight="bold")
        axes.set(xticks=[], xmargin=0.1, ylim=(len(results.cases[case]) - 0.5, -0.5))
        axes.spines[["top", "right", "bottom"]].set_visible(False)
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": "taxoroute"}):
        figure.savefig(file, metadata={"Date": None})


if __name__ == "__main__":
    write_report(Results.load(), PAGE.parent)
