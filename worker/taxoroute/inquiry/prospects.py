"""Whether `learn` is worth a try, by what a running system shows."""

from taxoroute.calibration.dirichlet import MOST_CLASSES
from taxoroute.evaluation import Ratio
from taxoroute.policy import OTHER_MODEL, Policy
from taxoroute.policy.tree_map import leaf_nodes

_LEAST_TRIAGE, _FEWEST_OUTPUTS = 0.05, 200
# On fewer labels, a Dirichlet calibration often does no better than the model's own scores.
_FEWEST_LABELS, _LABELS_PER_LEAF = 1000, 10


def may_gain_by_learning(policy: Policy, model: str, triage: Ratio, audit_labels: float) -> bool:
    """`audit_labels` are those within the label horizon."""
    own = policy.model(model)
    if own.learns or not (own.held and policy.spec.audit_rate) or model == OTHER_MODEL:
        return False
    leaves = len(leaf_nodes(policy.tree))
    if own.shadow or own.max_depth == 0 or leaves > MOST_CLASSES:
        return False
    enough = max(_FEWEST_LABELS, _LABELS_PER_LEAF * leaves)
    is_large = triage.denominator >= _FEWEST_OUTPUTS and (triage.value or 0) >= _LEAST_TRIAGE
    return is_large and audit_labels >= enough
