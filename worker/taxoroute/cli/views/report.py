"""Print a report."""

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from taxoroute.evaluation.reports import tables
from taxoroute.evaluation.reports.tables import Report, ReportTable
from taxoroute.policy.override_spec import override_of
from taxoroute.prose import inert

_SHOWN = (tables.summary, tables.depths, tables.levels, tables.departments, tables.confusions)


def print_report(report: Report, *, curve: bool) -> None:
    builders = (*_SHOWN, tables.curve) if curve else _SHOWN
    for model, figures in tables.by_model(report).items():
        print_tables(model, [build(figures) for build in builders])
    print_tables("", [tables.overrides(report), tables.sources(report)])
    console = Console(markup=False, emoji=False, highlight=False)
    for number, line in enumerate(tables.verdict(report)):
        console.print(f" {inert(line)}" if number else line, style=None if number else "bold")


def print_tables(model: str, built: list[ReportTable]) -> None:
    """Those that have rows, under the model's name if there is one."""
    console = Console(markup=False, emoji=False, highlight=False)
    if model:
        title = f"Override {name}" if (name := override_of(model)) else f"Model {model}"
        console.rule(Text(inert(title), style="bold"))
    for table in built:
        if table.rows:
            console.print(table.title, style="bold")
            console.print(_drawn(table), f" {table.note}\n" if table.note else "")


def _drawn(table: ReportTable) -> Table:
    drawn = Table(box=box.SIMPLE_HEAD, show_edge=False, header_style="dim", collapse_padding=True)
    for at, heading in enumerate(table.header):
        is_text = at in table.text_columns
        drawn.add_column(heading, justify="left" if is_text else "right", overflow="fold")
    for row in table.rows:
        drawn.add_row(*(Text(inert(cell)) for cell in row))
    return drawn
