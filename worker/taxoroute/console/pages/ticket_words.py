"""Why a ticket went where it did, in plain words."""

from taxoroute.hierarchy.thresholds import threshold_text
from taxoroute.prose import counted, stated_percent
from taxoroute.tickets.reasons import Reasons
from taxoroute.tickets.steps import DecisionStep


def compared(share: float, threshold: float) -> tuple[str, str]:
    """Both as percentages, with enough digits to tell them apart."""
    needed = threshold_text(threshold) if threshold > 1 else stated_percent(threshold)
    texts = (f"{100 * share:.{digits}f}" for digits in range(6))
    for text in texts:
        same_side = (float(text) >= round(100 * threshold, 6)) == (share >= threshold - 1e-7)
        if same_side and (0 < float(text) < 100 or share in (0, 1)):
            break
    return f"{text}%", needed


def reasons_text(path: list[str] | None, confidence: float, reasons: Reasons) -> str:
    if path is None or reasons.rule is None:
        return "The policy that decided it can no longer be read."
    sentences, depth = [], len(path) - 1
    who = "The learned calibration" if reasons.is_learned else "The model"
    if reasons.threshold is not None:
        sure, needed = compared(confidence, reasons.threshold)
        sentences.append(f"{who} was {sure} sure of {path[-1]}, and {needed} is enough.")
    untaken = next((step for step in reasons.steps or () if not step["taken"]), None)
    if reasons.max_depth == 0:
        sentences.append("The policy sends all of this model's tickets to triage.")
    elif untaken and depth == reasons.max_depth:
        sentences.append(f"The policy lets it go no more than {counted(depth, 'level')} deep.")
    elif untaken:
        sentences.append(_not_taken(untaken, reasons.rule, who, is_first=not depth))
    elif not depth:
        sentences.append(f"{who} was not sure enough of any department.")
    return " ".join(sentences)


def _not_taken(step: DecisionStep, rule: str, who: str, *, is_first: bool) -> str:
    sure, needed = compared(step["confidence"], step["threshold"])
    if not step["confidence"]:
        return f"{who} named no {'department' if is_first else 'place beneath it'}."
    guess = f"{who}'s best guess was" if is_first else "Beneath it, the best guess was"
    if step["threshold"] > 1:
        return f"{guess} {step['node']}, at {sure}, but the policy sends nothing there."
    if step["clears"]:
        return f"{guess} {step['node']}, at {sure}, which the policy's rule “{rule}” passed over."
    return f"{guess} {step['node']}, but it was only {sure} sure, and that takes {needed}."
