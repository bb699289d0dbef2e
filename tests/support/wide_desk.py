"""A simulated help desk with many departments and models, and traffic that fills its series."""

from dataclasses import dataclass
from functools import cached_property

LEAVES = 5


@dataclass(frozen=True)
class WideDesk:
    """Each model answers for departments of its own."""

    departments: int = 200
    models: int = 20

    @cached_property
    def policy(self):
        edges = {department: _leaves(department) for department in self._departments}
        return {
            "taxonomy": {"root": "Desk", "edges": {"Desk": self._departments, **edges}},
            "thresholds": 0.6,
            "input": {"model": "/model"},
            "models": {model: {} for model in self._models},
        }

    def traffic(self, repeats=1):
        """Outputs, a label for each, and complaints: every outcome at every depth and leaf."""
        cases = list(enumerate(list(self._cases()) * repeats))
        outputs = [{"id": n, "model": m, "probabilities": scores} for n, (m, scores, _) in cases]
        labels = [{"id": n, "label": truth} for n, (*_, truth) in cases]
        return outputs, labels, [each | {"source": "complaint"} for each in labels[::5]]

    @cached_property
    def _departments(self):
        return [f"Department {number:03}" for number in range(self.departments)]

    @cached_property
    def _models(self):
        return [f"model-{number:02}" for number in range(self.models)]

    def _cases(self):
        for number, department in enumerate(self._departments):
            model, leaves = self._models[number % self.models], _leaves(department)
            elsewhere = _leaves(self._departments[number - 1])[0]
            yield model, {leaves[0]: 0.1}, leaves[0]
            for truth in (leaves[0], elsewhere, "Desk"):
                yield model, {leaves[0]: 0.4, leaves[1]: 0.4}, truth
            for at, leaf in enumerate(leaves):
                for truth in (leaf, leaves[at - 1], elsewhere, department):
                    yield model, {leaf: 0.65 + 0.07 * at}, truth


def _leaves(department):
    return [f"{department}.{number}" for number in range(LEAVES)]
