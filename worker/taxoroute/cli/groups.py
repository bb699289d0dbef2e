"""The command groups that each file in `commands` adds itself to."""

from typing import Annotated

import typer

app = typer.Typer(
    help="Route a classifier's outputs to the deepest taxonomy node that is safe to act on.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)


def _print_version(asked: bool) -> None:
    if asked:
        from taxoroute.version import VERSION

        typer.echo(f"taxoroute {VERSION}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool,
        typer.Option(
            "--version", callback=_print_version, is_eager=True, help="Show the version and exit."
        ),
    ] = False,
) -> None:
    pass


def _group(name: str, summary: str) -> typer.Typer:
    group = typer.Typer(help=summary, no_args_is_help=True)
    app.add_typer(group, name=name)
    return group


policy_app = _group("policy", "Check, publish, compare and restore policies.")
topics_app = _group("topics", "Create the worker's topics.")
offsets_app = _group("offsets", "Set where the routers go on reading.")
dead_letters_app = _group("dead-letters", "List and replay what could not be routed.")
