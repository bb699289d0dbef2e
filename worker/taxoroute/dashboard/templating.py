"""The templates of every page, with the filters that they share. All that they show is escaped."""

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
    templates.filters |= {"number": "{:,}".format, "percent": percent, "counted": counted}
    templates.globals["least_labels"] = LEAST_LABELS
    return templates
