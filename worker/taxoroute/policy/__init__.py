"""The hot-reloaded document: its form, its id, and what it means."""

from taxoroute.policy.destinations import TopicPlan, department_slug, destinations
from taxoroute.policy.document import Document, parse_document, policy_id
from taxoroute.policy.files import load_document
from taxoroute.policy.forms import Budget
from taxoroute.policy.judge import Judge
from taxoroute.policy.model import DEFAULT_MODEL, OTHER_MODEL, Model
from taxoroute.policy.policy import Policy, load_policy, save_policy
from taxoroute.policy.spec import PolicySpec

__all__ = [
    "DEFAULT_MODEL",
    "OTHER_MODEL",
    "Budget",
    "Document",
    "Judge",
    "Model",
    "Policy",
    "PolicySpec",
    "TopicPlan",
    "department_slug",
    "destinations",
    "load_document",
    "load_policy",
    "parse_document",
    "policy_id",
    "save_policy",
]
