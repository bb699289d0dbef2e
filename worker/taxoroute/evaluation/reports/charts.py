"""A report's charts, as SVG. They hold no text from the user."""

import io

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, PercentFormatter

from taxoroute.evaluation.reports.backtest_tables import sides
from taxoroute.evaluation.reports.tables import Report

_BLUE, _GREEN, _GREY, _ORANGE = "#1f5fa8", "#00845c", "#8a929c", "#d9620f"


def coverage_against_error(report: Report) -> bytes:
    axes = _axes("Coverage", "Routed error")
    for name, label, colour in (
        ("flat_curve", "Flat", _GREY),
        ("curve", "Deepest safe node", _BLUE),
    ):
        points = [point for point in report[name] if point["routed_error"] is not None]
        coverage, error = ([point[key] for point in points] for key in ("coverage", "routed_error"))
        axes.plot(coverage, error, ".-", color=colour, label=label)
    if report["routed_error"] is not None:
        here = (report["coverage"], report["routed_error"])
        axes.plot(*here, "D", color=_ORANGE, label="This policy")
    axes.set_ylim(bottom=0)
    return _svg(axes)


def reliability_diagram(report: Report) -> bytes:
    axes = _axes("Confidence in the top leaf", "Top leaf is right")
    axes.plot([0, 1], [0, 1], "--", color=_GREY, linewidth=1, label="Calibrated")
    bins = report["reliability"]
    confidence, accuracy = ([one[key] for one in bins] for key in ("confidence", "accuracy"))
    total = sum(one["rows"] for one in bins)
    axes.plot(confidence, accuracy, color=_BLUE, label="Observed (area: rows)")
    areas = [8 + 600 * one["rows"] / total for one in bins]
    axes.scatter(confidence, accuracy, areas, color=_BLUE, alpha=0.7, clip_on=False)
    return _svg(axes)


def over_time(model: Report, figure: str, policies: list[Report]) -> bytes:
    """A backtest's error or coverage, with a mark on the axis for each of the tuner's policies."""
    axes, periods = _axes("Outputs", figure.capitalize()), model["periods"]
    middles = [(each["from"] + each["to"]) / 2 for each in periods]
    for side, colour in zip(sides(model), (_GREY, _BLUE, _GREEN), strict=False):
        values = [each[side][figure] for each in periods]
        axes.plot(middles, values, ".-", color=colour, label=side.capitalize())
    if figure == "error":
        axes.axhline(model["budget"]["max_error"], color=_ORANGE, linestyle="--", label="Budget")
    moments = [each["after"] for each in policies]
    axes.vlines(moments, 0, 0.03, _BLUE, transform=axes.get_xaxis_transform())
    axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    axes.set_ylim(bottom=0)
    return _svg(axes)


def _axes(x_label: str, y_label: str) -> Axes:
    axes = Figure(figsize=(5.2, 3.9), layout="constrained").add_subplot()
    axes.set(xlabel=x_label, ylabel=y_label)
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(color="#e8ebef")
    axes.set_axisbelow(True)
    return axes


def _svg(axes: Axes) -> bytes:
    axes.legend(frameon=False, loc="lower left", bbox_to_anchor=(0, 1), ncols=4, borderpad=0)
    figure, written = axes.figure, io.BytesIO()
    assert isinstance(figure, Figure)
    with matplotlib.rc_context({"svg.hashsalt": "taxoroute"}):  # the same figures, the same file
        figure.savefig(written, format="svg", metadata={"Date": None})
    return written.getvalue()
