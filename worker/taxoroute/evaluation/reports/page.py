"""A report as one HTML page that loads nothing else."""

from base64 import b64encode

from jinja2 import Environment, PackageLoader, StrictUndefined

from taxoroute.errors import TaxorouteError
from taxoroute.evaluation.reports import backtest_tables, tables
from taxoroute.evaluation.reports.tables import Report
from taxoroute.prose import percent

try:
    from taxoroute.evaluation.reports import charts
except ModuleNotFoundError as error:
    raise TaxorouteError(
        "--report draws with matplotlib, which is missing. Install taxoroute's `report` extra: "
        'in its source folder, pip install ".[report]"'
    ) from error


def report_page(report: Report, source: str) -> str:
    """`report` must have its curves. `source` says which outputs it is about."""
    return _render("page.html", title="Evaluation", whole=report, source=source, tables=tables)


def backtest_page(report: Report, source: str) -> str:
    contents = {"whole": report, "source": source, "tables": backtest_tables}
    return _render("backtest.html", title="Backtest", **contents)


def _render(name: str, **contents: object) -> str:
    environment = Environment(
        loader=PackageLoader(__package__, "."),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"percent": percent, "data_url": _data_url}
    return environment.get_template(name).render(charts=charts, **contents)


def _data_url(svg: bytes) -> str:
    return f"data:image/svg+xml;base64,{b64encode(svg).decode()}"
