"""Problems in a browser's words. Its reader has no terminal, and never sees the policy's file.

A template shows them through the filter `explained`, which folds away what is for an engineer.
"""

from typing import assert_never

from taxoroute.console.details import DETAILS_FOLLOW
from taxoroute.errors import TaxorouteError
from taxoroute.messages.rejects import Reason
from taxoroute.problems import Option, Part, Problem, ProblemKind, Setting
from taxoroute.prose import counted

SHEET_OPTIONS = {
    "sheet": "Sheet",
    "separator": "Separator in paths",
    "na-values": "Words for an empty cell",
    "ignore-column": "Columns to ignore",
    "level-column": "Level columns",
    "path-column": "Path column",
    "name-column": "Name column",
    "id-column": "Id column",
    "parent-column": "Parent column",
    "depth-column": "Depth column",
    "threshold-column": "Threshold column",
    "topic-column": "Topic column",
}
"""The field of the upload form that stands for each flag of `policy import`."""
DAG_OPTION = "A category may stand in several places"

_TITLES = SHEET_OPTIONS | {"dag": DAG_OPTION}
_OPERATOR = "Ask whoever runs taxoroute to"
_ADD_CLASSES = "Add each as a category, or as another name of one"
# An example of these would add only a command.
_NEED_NO_EXAMPLE = (Reason.UNKNOWN_SCHEMA, Reason.UNSUPPORTED_FORMAT)


def for_browser(problem: Problem | TaxorouteError | str) -> str:
    """As a sentence."""
    words = as_clause(problem)
    if words.partition(" ")[0].isalpha():  # and so no topic or file
        words = words[0].upper() + words[1:]
    return words if words.endswith(".") else f"{words}."


def as_clause(problem: Problem | TaxorouteError | str) -> str:
    """To follow a colon in a sentence of the page's own."""
    if isinstance(problem, str):
        return problem
    found = problem.problem if isinstance(problem, TaxorouteError) else problem
    words = _words(found)
    rest = words.removeprefix(found.gist)
    return f"{found.gist}{DETAILS_FOLLOW}{rest}" if found.gist and rest else words


def _words(problem: Problem) -> str:
    cause = problem.cause
    match problem.kind:
        case ProblemKind.OTHER | ProblemKind.FORBIDDEN_GROUP | ProblemKind.TOPIC_NOT_CREATED:
            return cause + _advice(problem)
        case ProblemKind.MISSING_TOPIC:
            return f"{cause}: create it"
        case ProblemKind.NO_POLICY:
            return f"{cause}. Start under Policy, or {_OPERATOR.lower()} publish one"
        case ProblemKind.UNKNOWN_POLICY:
            return f"{cause}: History lists them"
        case ProblemKind.ONLY_TUNER_TO_UNDO:
            return f"{cause}. To undo the tuner's moves, go back to it"
        case ProblemKind.UNCONFIRMED_POLICY:
            return f"{cause}. History shows what was published, and by whom"
        case ProblemKind.UNUSABLE_DEPARTMENT_TOPIC:
            return f"{cause}. Choose another name"
        case ProblemKind.RESERVED_TOPIC:
            setting = problem.facts["setting"].variable
            return f"{cause}. Choose another queue, or have someone set {setting}"
        case ProblemKind.UNKNOWN_CLASSES:
            return (
                f"{cause}. A ticket for which the model names no others reaches no queue, and the "
                f"rest of those kinds mostly go to triage. {_ADD_CLASSES}"
            )
        case ProblemKind.REJECTED_OUTPUTS:
            return _rejected_tickets(**problem.facts)
        case ProblemKind.UNDECLARED_MODELS:
            return f"{cause}. {_OPERATOR} declare them"
        case ProblemKind.ROUTED_TWICE:
            return f"{cause}. {_OPERATOR} make all but one shadow"
        case ProblemKind.SHARED_KEYS:
            return f"{cause}. {_OPERATOR} take the id from there"
        case ProblemKind.NEEDS_TUNING:
            return f"{cause}. {_OPERATOR} tune the policy again"
        case ProblemKind.UNHELD_BUDGET:
            return f"{cause}. To have it kept, let the tuner move the thresholds"
        case ProblemKind.NO_AUDIT_SAMPLE:
            return (
                "the tuner needs audited tickets, and does nothing until the audit rate is above 0"
            )
        case ProblemKind.TUNER_OVERRULED:
            return "this changes thresholds, so the tuner will move none until it has new labels"
        case ProblemKind.NEW_FLOOR:
            return (
                f"{cause}, since it takes any threshold above the lowest of its budget for your "
                "choice. To leave one to the tuner, say so under its threshold, and give no other "
                "category one below the tuner's"
            )
        case ProblemKind.NOT_A_TAXONOMY:
            return f"{cause}. The console reads {problem.facts['readable']}"
        case _:
            assert_never(problem.kind)


def _advice(problem: Problem) -> str:
    """With each remedy as a browser offers it. Advice that cannot be followed there is dropped."""
    if not all(map(_spelled, problem.remedies)):
        return ""
    return "".join(map(_spelled, problem.advice))


def _spelled(part: Part) -> str:
    """Empty for a remedy that a browser lacks."""
    match part:
        case str():
            return part
        case Setting():
            return part.variable
        case Option(name, values) if name in _TITLES:
            option = f"the option “{_TITLES[name]}”"
            given = " and ".join(f"“{value}”" for value in values)
            return f"{given} in {option}" if values else option
    return ""


def _rejected_tickets(count: int, reason: Reason, example: str) -> str:
    """What is wrong with a message is seldom for a department's owner to mend."""
    cause = f"{counted(count, 'recent ticket')} could not be routed"
    if reason == Reason.NO_KNOWN_CLASS:
        return f"{cause}, since none of the model's classes for them is known. {_ADD_CLASSES}"
    cause += f" ({reason.replace('_', ' ')})"
    if reason in _NEED_NO_EXAMPLE:
        return f"{cause}. Tell whoever runs taxoroute"
    return f"{cause}. Whoever runs taxoroute will want this example{DETAILS_FOLLOW}: {example}"
