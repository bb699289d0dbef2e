"""The arguments that the commands which read files share."""

import functools
import inspect
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, TypeAlias

import typer

if TYPE_CHECKING:  # the readers are slow to load
    from taxoroute.files import TableChoices

OutputsFile = Annotated[
    Path,
    typer.Argument(
        metavar="FILE",
        help="Outputs: JSON Lines or CSV, plain or gzip, or xlsx. - is standard input.",
    ),
]
PolicyFile = Annotated[Path, typer.Option("--policy", help="The policy, in YAML or JSON.")]
PolicyArgument = Annotated[Path, typer.Argument(metavar="POLICY", help="In YAML or JSON.")]
RecordsFlag = Annotated[
    bool, typer.Option("--records", help='Each line is {"key": …, "headers": {…}, "value": …}.')
]
AllowPartial = Annotated[
    bool, typer.Option("--allow-partial", help="Succeed even if most of the input is not used.")
]

TableFlags: TypeAlias = "TableChoices"
"""The type of the parameter `table`, which the decorators below turn into flags."""

_Command = Callable[..., None]


def _table_flags(**summaries: str) -> Callable[[_Command], _Command]:
    """A decorator that replaces a command's parameter `table` with a flag for each summary."""

    def decorate(command: _Command) -> _Command:
        @functools.wraps(command)
        def gather_and_call(**arguments: Any) -> None:
            from taxoroute.files import TableChoices

            values = {name: arguments.pop(name) for name in summaries}
            given = {name: value for name, value in values.items() if value not in (None, [])}
            columns = {
                name.removesuffix("_column").replace("_", "-"): given.pop(name)
                for name in list(given)
                if name.endswith("_column")
            }
            command(table=TableChoices(columns, **given), **arguments)

        own = inspect.signature(command).parameters.values()
        parameters = [parameter for parameter in own if parameter.name != "table"]
        parameters += [_flag(name, summary) for name, summary in summaries.items()]
        gather_and_call.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        gather_and_call.__annotations__ = {each.name: each.annotation for each in parameters}
        return gather_and_call

    return decorate


def _flag(name: str, summary: str) -> inspect.Parameter:
    is_column = name.endswith("_column")
    kind: Any = list[str] | None if is_column else str | None
    option = typer.Option(
        metavar="HEADING" if is_column else "TEXT", help=summary, rich_help_panel="Tables"
    )
    return inspect.Parameter(
        name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=Annotated[kind, option]
    )


_IGNORE = "A column to leave out. May be repeated."

with_table_flags = _table_flags(
    id_column="The column of ids, in outputs and labels.",
    label_id_column="The labels' column of ids, if it has another heading.",
    label_column="The column of labels. Repeat it for one a level, from the top down.",
    model_column="The column that names each output's model.",
    source_column="The column in which `complaint` marks a label.",
    ignore_column=_IGNORE,
    sheet="Which sheet of the outputs' workbook to read.",
    label_sheet="Which sheet of the labels' workbook to read.",
)
"""For a command that reads outputs or labels. Put it directly above the function."""

with_taxonomy_flags = _table_flags(
    path_column="The column of paths.",
    level_column="A column of one level's names. Repeat it, from the top down.",
    parent_column="The column of each node's parent.",
    depth_column="The column of each node's depth, where children follow their parent.",
    name_column="The column of names.",
    id_column="The column of ids.",
    threshold_column="The column of thresholds.",
    topic_column="The column of topics.",
    ignore_column=_IGNORE,
    separator="What stands between the names of a path, or `none`.",
    na_values="The words that stand for an empty cell, such as NA,NULL. Others are names.",
    sheet="Which sheet of a workbook to read.",
)
