"""Where everything stands on a chart. Positions are percentages, from the left and from the top."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from taxoroute.console.overview.changes import PolicyChange, by_kind
from taxoroute.console.overview.figures import NodeFigures
from taxoroute.console.overview.savings import Saving
from taxoroute.console.overview.times import Times
from taxoroute.dashboard.nodes import NodeView
from taxoroute.evaluation import Ratio
from taxoroute.figures.budgets import BudgetCheck
from taxoroute.figures.counts import DecisionCounts, depth_name
from taxoroute.figures.windows import DAY, HOUR
from taxoroute.prose import counted, percent

_DEPTHS = (*map(depth_name, range(5)), "5 or more")
_LEAST_POINTS, _MOST_POINTS = 10, 90
_FEW_TICKETS = 50
_TIMES_SHOWN = 4.5
_STRIDES = (1, 2, 3, 6, 10, 15)
_MARK_PLACES = 400  # About one for each pixel, however many changes there are.
_SCALES = (0.002, 0.004, 0.01, 0.02, 0.04, 0.06, 0.08, 0.1, 0.16, 0.2, 0.3, 0.4, 0.6, 0.8, 1)


class Point(NamedTuple):
    when: str
    check: BudgetCheck
    share: Ratio
    """Of all tickets, those that went to a department, or to this one."""
    depths: list[int]
    changes: int
    moves: int
    calibrations: int
    saving: Saving

    @property
    def triage(self) -> Ratio:
        return Ratio(self.depths[0], sum(self.depths))

    @property
    def triage_alone(self) -> float | None:
        """The estimated share without learning. None if nothing learned was in force."""
        triaged, decided = self.triage
        if not (self.saving.decided and decided):
            return None
        return min(max(triaged - self.saving.triaged, 0) + self.saving.alone, decided) / decided

    @property
    def marks(self) -> str:
        counts = (
            (self.changes, "policy change"),
            (self.moves, "tuner move"),
            (self.calibrations, "new calibration"),
        )
        return ", ".join(counted(*each) for each in counts if each[0])

    @property
    def error_tip(self) -> str:
        return self._tip(_out_of(self.check.error, "labelled went wrong") or "no labels")

    @property
    def share_tip(self) -> str:
        return self._tip(_out_of(self.share, "tickets") or "no tickets")

    @property
    def triage_tip(self) -> str:
        text, alone = _out_of(self.triage, "tickets") or "no tickets", self.triage_alone
        return self._tip(text if alone is None else f"{text}\nabout {alone:.0%} without learning")

    @property
    def depth_tip(self) -> str:
        named = zip(_DEPTHS, self.depths, strict=True)
        return self._tip(", ".join(f"{name}: {n:,}" for name, n in named if n) or "no tickets")

    def _tip(self, text: str) -> str:
        return f"{self.when}\n{text}\n{self.marks}".strip()


def _out_of(ratio: Ratio, what: str) -> str | None:
    part, whole = ratio
    return f"{percent(part / whole)}: {part:,} of {whole:,} {what}" if whole else None


class Dot(NamedTuple):
    x: float
    y: float
    is_unsure: bool
    is_beyond: bool
    """Above the scale, and drawn at its top."""


class ChartLine(NamedTuple):
    top: float
    dots: list[Dot]
    path: str
    ranges: str = ""
    budget: float | None = None


class Charts(NamedTuple):
    points: list[Point]
    error: ChartLine
    share: ChartLine
    triage: ChartLine
    triage_alone: ChartLine
    layers: dict[int, str]
    """By depth, the path of its part of each column."""
    times: list[tuple[float, str]]
    changes: list[float]
    moves: list[float]
    calibrations: list[float]
    ends: str | None
    """When, if that is before now."""

    @property
    def depth_names(self) -> list[str]:
        return [_DEPTHS[depth] for depth in self.layers]


def draw(
    figures: NodeFigures,
    step: int,
    node: NodeView,
    changes: Sequence[PolicyChange],
    times: Times,
    now: int,
) -> Charts:
    """The charts cover the time with tickets, and leave out the changes outside it."""
    begins, last = min(figures.all_points, default=now // step), now // step
    if is_over := last - begins > _MOST_POINTS:  # These steps are too fine to reach the present.
        last = min(last, max(figures.all_points))
        changes = [each for each in changes if each.at // step <= last]
    first = min(last, max(figures.start // step, min(begins, last + 1 - _LEAST_POINTS)))

    def column(at_step: int) -> int:
        return min(max(at_step, first), last)  # Another machine's clock may be ahead.

    def when(at_step: int) -> str:
        start, end = max(at_step * step, figures.start), (at_step + 1) * step
        return (
            times.between(start, end, step) if end <= now else f"since {times.moment(start, step)}"
        )

    own, everything = (
        _by_column(each, first, last) for each in (figures.points, figures.all_points)
    )
    apart = _by_column(figures.apart_points if node.budget.is_rest else {}, first, last)
    kinds = by_kind((each for each in changes if each.at // step >= first), node.budget.model)
    by_people, moves, calibrations = (
        Counter(column(each.at // step) for each in kind) for kind in kinds
    )
    savings: defaultdict[int, list[Saving]] = defaultdict(list)
    for at, saving in figures.savings.items():
        savings[column(at)].append(saving)
    points = [
        Point(
            when(at),
            node.check_part(DecisionCounts(counts - apart[at - first])),
            Ratio(counts.routed, all_counts.decided),
            _depths(counts),
            by_people[at],
            moves[at],
            calibrations[at],
            Saving.total(savings[at]),
        )
        for at, counts, all_counts in zip(range(first, last + 1), own, everything, strict=True)
    ]

    def marks(kind: list[PolicyChange]) -> list[float]:
        places = {round((each.at / step - first) / len(points) * _MARK_PLACES) for each in kind}
        return sorted({100 * min(max(place / _MARK_PLACES, 0), 1) for place in places})

    has_days = step > HOUR or len(points) * step > 2 * DAY
    label = times.day if has_days else lambda at: times.hour(at, step)
    strides = (n * max(DAY // step, 1) if has_days else n for n in _STRIDES)
    stride = next((n for n in strides if len(points) <= n * _TIMES_SHOWN), len(points) // 4)
    labelled = [at for at in range(len(points)) if (first + at) % stride == 0]
    triage, triage_alone = _triage_lines(points)
    return Charts(
        points,
        _error_line(points, node.check),
        _share_line(points, is_of_all=not node.path),
        triage,
        triage_alone,
        _layers(points),
        [(round(100 * at / len(points), 2), label((first + at) * step)) for at in labelled],
        marks(kinds.by_people),
        marks(kinds.moves),
        marks(kinds.calibrations),
        ends=times.moment((last + 1) * step, step) if is_over and last < now // step else None,
    )


def _by_column(points: dict[int, DecisionCounts], first: int, last: int) -> list[DecisionCounts]:
    columns = [DecisionCounts() for _ in range(first, last + 1)]
    for at, counts in points.items():
        columns[min(max(at, first), last) - first].update(counts)
    return columns


def _depths(counts: DecisionCounts) -> list[int]:
    depths = [0] * len(_DEPTHS)
    for depth, count in counts.by_depth.items():
        depths[min(depth, len(_DEPTHS) - 1)] += count
    return depths


def _error_line(points: list[Point], whole: BudgetCheck) -> ChartLine:
    """One wrong ticket of two labels must not flatten the rest, so few labels set no scale."""
    checks = [each.check for each in points]
    limit = whole.max_error
    trusted = (each.error.value or 0 for each in checks if not each.has_few_labels)
    certain = (each.likely[0] for each in checks if each.likely)
    top = _scale([1.5 * (limit or 0), 2 * (whole.error.value or 0), *trusted, *certain])
    unsure = [each.has_few_labels for each in checks]
    width = 100 / len(points)
    ranges = "".join(
        f"M{width * (at + 0.5):.2f} {_height(each.likely[0], top)}V{_height(each.likely[1], top)}"
        for at, each in enumerate(checks)
        if each.likely
    )
    line = _line([each.error.value for each in checks], unsure, top)
    return line._replace(ranges=ranges, budget=None if limit is None else _height(limit, top))


def _share_line(points: list[Point], *, is_of_all: bool) -> ChartLine:
    shares = [each.share.value for each in points]
    top = 1 if is_of_all else _scale(share or 0 for share in shares)
    return _line(shares, [False] * len(shares), top)


def _triage_lines(points: list[Point]) -> tuple[ChartLine, ChartLine]:
    """As it was, and as estimated without learning, on a scale that few tickets do not set."""
    real, alone = [each.triage.value for each in points], [each.triage_alone for each in points]
    few = [each.triage.denominator < _FEW_TICKETS for each in points]
    telling = [share for share, is_few in zip(real, few, strict=True) if not is_few] or real
    top = _scale([0.04, *filter(None, (*telling, *alone))])
    return _line(real, few, top), _line(alone, [False] * len(points), top)


def _scale(shares: Iterable[float]) -> float:
    highest = max(shares)
    return next((top for top in _SCALES if top >= highest), 1)


def _height(share: float, top: float) -> float:
    return round(100 - 100 * min(share / top, 1), 2)


def _line(shares: list[float | None], unsure: list[bool], top: float) -> ChartLine:
    """It breaks off where a point has nothing to go by."""
    dots, path, joined = [], "", False
    for at, share in enumerate(shares):
        if share is not None:
            x = round(100 * (at + 0.5) / len(shares), 2)
            dots.append(Dot(x, _height(share, top), unsure[at], share > top))
            path += f"{'L' if joined else 'M'}{x} {dots[-1].y}"
        joined = share is not None
    return ChartLine(top, dots, path)


def _layers(points: list[Point]) -> dict[int, str]:
    """The deepest at the bottom, and triage at the top."""
    layers: dict[int, str] = {}
    width = 100 / len(points)
    for at, point in enumerate(points):
        total, y = sum(point.depths), 0.0
        for depth, count in enumerate(point.depths):
            if count:
                height = 100 * count / total
                box = f"h{0.84 * width:.2f}v{height:.2f}h{-0.84 * width:.2f}z"
                layers[depth] = f"{layers.get(depth, '')}M{width * (at + 0.08):.2f} {y:.2f}{box}"
                y += height
    return dict(sorted(layers.items()))
