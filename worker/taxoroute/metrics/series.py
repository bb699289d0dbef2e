"""How a series is declared once, for the exporter and the docs alike."""

from collections.abc import Iterator
from dataclasses import dataclass
from types import ModuleType
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike
from prometheus_client import CollectorRegistry, Counter, Gauge
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily
from prometheus_client.registry import Collector
from prometheus_client.samples import Sample
from prometheus_client.utils import floatToGoString

TRIAGE = "(triage)"  # The `department` of a decision that stays at the root.


@dataclass(frozen=True)
class Series:
    """`name` is the full one, as Prometheus shows it."""

    name: str
    kind: Literal["counter", "gauge", "histogram"]
    summary: str
    labels: tuple[str, ...] = ()
    buckets: tuple[float, ...] = ()

    def counter(self, registry: CollectorRegistry) -> Counter:
        return Counter(self.name, self.summary, self.labels, registry=registry)

    def gauge(self, registry: CollectorRegistry) -> Gauge:
        return Gauge(self.name, self.summary, self.labels, registry=registry)

    def histogram(self, registry: CollectorRegistry) -> "BatchHistogram":
        histogram = BatchHistogram(self)
        registry.register(histogram)
        return histogram

    def family(self) -> CounterMetricFamily | GaugeMetricFamily:
        """An empty family, for a collector that computes its samples at each scrape."""
        kind = CounterMetricFamily if self.kind == "counter" else GaugeMetricFamily
        return kind(self.name, self.summary, labels=self.labels)


class BatchHistogram(Collector):
    """A histogram without labels that takes a whole batch of values in one call."""

    def __init__(self, series: Series) -> None:
        self._series = series
        self._bounds = np.array([*series.buckets, np.inf])
        self._totals = (np.zeros(len(self._bounds), np.int64), 0.0)

    def observe(self, values: ArrayLike) -> None:
        counts, total = self._totals
        added = np.bincount(np.searchsorted(self._bounds, np.ravel(values)), minlength=len(counts))
        # One assignment, so that a scrape never sees counts without their sum.
        self._totals = (counts + added, total + float(np.sum(np.asarray(values))))

    def collect(self) -> Iterator[HistogramMetricFamily]:
        counts, total = self._totals
        bounds = map(floatToGoString, self._bounds)
        buckets = list(zip(bounds, np.cumsum(counts).tolist(), strict=True))
        yield HistogramMetricFamily(self._series.name, self._series.summary, buckets, total)


def totals_of(counter: Counter) -> list[Sample]:
    """One sample for each of its series."""
    samples = (sample for family in counter.collect() for sample in family.samples)
    return [sample for sample in samples if sample.name.endswith("_total")]


def declared_in(*modules: ModuleType) -> list[Series]:
    """The series that these modules declare as constants, in order."""
    values = (value for module in modules for value in vars(module).values())
    return [value for value in values if isinstance(value, Series)]
