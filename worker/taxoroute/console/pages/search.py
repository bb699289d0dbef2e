"""The search among all tickets, open or settled."""

from flask import redirect, request, url_for
from flask.typing import ResponseReturnValue


def found_tickets() -> ResponseReturnValue:
    return redirect(url_for("tickets.ticket", id=request.args["q"]))
