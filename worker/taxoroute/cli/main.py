"""The `taxoroute` program."""

import importlib
import io
import os
import pkgutil
import sys
from collections.abc import Callable
from functools import cache
from typing import cast

from typer.main import get_command

from taxoroute.cli import commands
from taxoroute.cli.groups import app
from taxoroute.errors import TaxorouteError

for _module in pkgutil.iter_modules(commands.__path__):
    importlib.import_module(f"{commands.__name__}.{_module.name}")


@cache
def command() -> Callable[..., object]:
    """Typer would build this anew from every command's signature each time that `app` is called."""
    return get_command(app)


def main() -> None:
    # The matrices are small: more BLAS threads would only spin.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Names are in any script, and JSON is UTF-8, whatever the locale says.
    cast(io.TextIOWrapper, sys.stdout).reconfigure(encoding="utf-8")
    try:
        command()(prog_name="taxoroute")
    except TaxorouteError as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(1)
