"""Tickets as lists: a queue, a search in it, those like one ticket, and a search among all."""

from collections.abc import Sequence
from typing import Any
from urllib.parse import urlencode

from flask import Blueprint, request

from taxoroute.console.pages.access import may_review, needs, user, workspace
from taxoroute.console.pages.excerpts import excerpt, marker
from taxoroute.console.pages.frame import render
from taxoroute.console.pages.overview_choices import has_figures
from taxoroute.console.pages.queue_filters import (
    chosen_filters,
    count_text,
    filter_choices,
    selection_of,
)
from taxoroute.console.pages.ticket_rights import queued
from taxoroute.console.pages.ticket_views import queue_warnings, recent_since
from taxoroute.console.review.batches import MOST_IN_BATCH
from taxoroute.console.review.listing import Hit, Listing
from taxoroute.console.review.queues import Selection
from taxoroute.console.review.tickets import QUEUES, Queue
from taxoroute.console.review.words import Search
from taxoroute.console.users import Role
from taxoroute.errors import TaxorouteError
from taxoroute.messages.ids import id_text

blueprint = Blueprint("lists", __name__)

_ROWS = 50
_MOST = MOST_IN_BATCH + 1
"""A list ends where a batch does. One more says whether it was cut."""


@blueprint.get("/review/<any(triage, audit):queue>/list")
@needs(Role.REVIEWER)
def queue_list(queue: Queue) -> str:
    """`q` has the words, and `like` the digest of a message in triage."""
    if loading := _loading(queue.capitalize()):
        return loading
    search, searched = _search()
    listing, selection = workspace().listing(recent_since()), selection_of(queue)
    like = request.args.get("like") if queue == "triage" else None
    original = workspace().queues.message(queue, like) if like else None
    if original and not may_review(original.department):
        original = None
    if like:
        hits = listing.like(like, search, selection, _MOST) if original else []
    elif search:
        hits = listing.holding(search, selection, _MOST)
    else:
        hits = listing.waiting(selection, _MOST)
    is_cut = len(hits) == _MOST
    if queue == "audit":  # One label judges all of an id's messages.
        hits = list({each.id: each for each in hits}.values())
    filters, hits = chosen_filters(queue), hits[:MOST_IN_BATCH]
    asked = {name: text for name, text in (("q", searched["typed"]), ("like", like)) if text}
    count = f"{'over ' * is_cut}{len(hits):,}" if asked or not is_cut else count_text(selection)
    return render(
        "list.html",
        queue=queue,
        count=count,
        is_cut=is_cut,
        like=like,
        like_id=original and original.id,
        filters=filters,
        choices=filter_choices(queue),
        query=asked | filters,
        back=urlencode(asked | filters),
        warnings=queue_warnings(queue),
        **searched,
        **_page(listing, hits, search),
    )


def found_tickets() -> str:
    """Open or settled, in either queue, the newest first. A viewer may read none of them."""
    if loading := _loading("Find tickets"):
        return loading
    search, searched = _search()
    listing, hits = workspace().listing(recent_since()), list[Hit]()
    is_cut = False
    if search and user().role >= Role.REVIEWER:
        own = None if user().departments is None else [*filter(may_review, listing.departments())]
        for queue in QUEUES:
            found = listing.holding(search, Selection(queue, own), _MOST, settled_too=True)
            hits, is_cut = hits + found, is_cut or len(found) == _MOST
        hits = _one_of_each_ticket(hits)
    is_cut, hits = is_cut or len(hits) > MOST_IN_BATCH, hits[:MOST_IN_BATCH]
    return render(
        "found.html",
        count=f"{'over ' * is_cut}{len(hits):,}",
        is_cut=is_cut,
        query={"q": searched["typed"]},
        **searched,
        **_page(listing, hits, search),
    )


def _one_of_each_ticket(hits: Sequence[Hit]) -> list[Hit]:
    """An open audit speaks for its ticket, since a row from triage would tell where it went."""

    def precedence(hit: Hit) -> tuple[int, bool, int]:
        return hit.is_open, (hit.queue == "audit") == bool(hit.is_open), hit.since

    chosen = {each.id: each for each in sorted(hits, key=precedence)}
    return sorted(chosen.values(), key=lambda each: (-each.since, each.id))


def _loading(title: str) -> str | None:
    unloaded = [each for each in workspace().review_indexers if not each.loaded]
    return render("loading.html", title=title, followers=unloaded) if unloaded else None


def _search() -> tuple[Search | None, dict[str, Any]]:
    """With what the page says of it. One that is refused finds nothing."""
    typed, indexer = request.args.get("q", "").strip(), workspace().search_indexer
    try:
        search, refusal = Search.typed(typed) if typed else None, None
    except TaxorouteError as error:
        search, refusal = Search([]), str(error)
    return search, {
        "typed": typed,
        "refusal": refusal,
        "exact": _known_id(request.args["q"]) if typed else None,
        "unsearchable": indexer.unsearchable() if user().role >= Role.REVIEWER else 0,
        "obstacle": indexer.trouble,
    }


def _known_id(typed: str) -> str | None:
    """The ledger also knows the tickets that no queue has had."""
    if has_figures() and (account := workspace().lookup.account(typed)):
        return account.id
    return next(filter(queued, (id_text(typed), id_text(typed.strip()))), None)


def _page(listing: Listing, hits: list[Hit], search: Search | None) -> dict[str, Any]:
    pages = max(1, -(-len(hits) // _ROWS))
    page = min(max(request.args.get("page", 1, int), 1), pages)
    start, sought = (page - 1) * _ROWS, marker(search)
    rows = listing.rows(hits[start : start + _ROWS])
    return {
        "rows": [(row, excerpt(row.texts or [], sought)) for row in rows],
        "elsewhere": hits[:start] + hits[start + _ROWS :],
        "listed": len(hits),
        "page": page,
        "pages": pages,
    }
