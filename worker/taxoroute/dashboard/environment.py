"""The templates of every page, with the filters that they share. All that they show is escaped."""

from datetime import UTC, datetime

from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined

from taxoroute.figures.budgets import LEAST_LABELS
from taxoroute.prose import counted, percent


def page_templates(package: str) -> Environment:
    """Those of a package, and then the shared ones."""
    templates = Environment(
        loader=ChoiceLoader([PackageLoader(package), PackageLoader("taxoroute.dashboard")]),
        autoescape=True,
        auto_reload=False,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters |= {
        "number": "{:,}".format,
        "percent": percent,
        "counted": counted,
        "moment": _moment,
    }
    templates.globals["least_labels"] = LEAST_LABELS
    return templates


def _moment(seconds: float) -> str:
    return f"{datetime.fromtimestamp(seconds, UTC):%Y-%m-%d %H:%M:%S} UTC"
