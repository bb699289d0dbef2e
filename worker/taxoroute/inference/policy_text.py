"""A first policy as YAML, with a comment on each section for whoever reviews it."""

from textwrap import wrap

from taxoroute.policy import Document
from taxoroute.policy.yaml_text import write_yaml

_TITLE = "# Written by `taxoroute init`. docs/policy.md explains every key.\n"
_PROPOSED_TREE = (
    "Proposed from which classes share probability. Review it: move and rename freely, so that "
    "each department is a team that can act on its tickets. What stays at the root goes to triage."
)
_COMMENTS = {
    "shadow": "Decide and score, but route nothing. Remove this to go live.",
    "audit_rate": "This share of outputs is copied to the audit topic. Label those for a fair "
    "measure of error.",
    "thresholds": "The probability that a node needs before a ticket goes down to it. This is "
    "only a start: `taxoroute tune` chooses it from labels.",
    "input": "Where the model's messages keep their id and scores.",
    "models": "The models that the sample has. One in `shadow` is scored, but never routed.",
    "aliases": "Other names that outputs and labels use for the nodes.",
    "taxonomy": "The departments and their classes. What stays at the root goes to triage.",
}


def commented_yaml(document: Document, *, is_tree_proposed: bool) -> str:
    comments = _COMMENTS | ({"taxonomy": _PROPOSED_TREE} if is_tree_proposed else {})
    sections = [
        "".join(f"# {line}\n" for line in wrap(comments.get(key, ""), 98)) + _section(key, value)
        for key, value in document.items()
    ]
    return "\n".join([_TITLE, *sections])


def _section(key: str, value: object) -> str:
    """Alone, a key with a plain value would be written in braces."""
    if isinstance(value, dict | list):
        return write_yaml({key: value})
    return write_yaml({key: value, "end": []}).removesuffix("end: []\n")
