"""Who a provider's claims say that someone is, and which entries of the roles that matches."""

import re
from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple

from taxoroute.console.users import EVERYONE

Claims = Mapping[str, Any]

_ADDRESS_CLAIMS = ("email", "hd")
"""Any stranger may have these, so they do not make anyone a part of the organisation."""
_OBJECT_ID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")


class Identity(NamedTuple):
    id: str
    name: str
    arrived: list[str]
    """Groups, a verified email address and `@` with Google's domain: all that a role can name."""
    matched: list[str]
    """The entries of the roles that apply."""
    remarks: list[str]
    """Keys of the remarks in account.html: why a role that was meant may not apply."""


def identity(sources: Sequence[Claims], groups_claim: str, entries: Collection[str]) -> Identity:
    """`sources` start with the ID token, and the first that has a claim counts."""
    addressed = next((each for each in sources if each.get("email")), {})
    is_verified = str(addressed.get("email_verified")).lower() == "true"  # Some send it as text.
    email = str(addressed["email"]) if is_verified else None
    domain = _first(sources, "hd")
    addresses = [each for each in (email, domain and f"@{domain}") if each]
    groups = None if groups_claim == "email" else groups_in(sources, groups_claim)

    # Keycloak writes a path. Only its first slash goes, so /other/leads is not leads.
    names = {name for group in groups or () for name in (group, group.removeprefix("/"))}
    names.discard(EVERYONE)
    if groups is not None and groups_claim not in _ADDRESS_CLAIMS:
        names.add(EVERYONE)
    caseless = {each.encode().lower() for each in addresses}  # Bytes fold ASCII alone.
    matched = [each for each in entries if each in names or each.encode().lower() in caseless]

    withheld = groups is None and groups_claim in (_first(sources, "_claim_names") or ())
    wants_groups = groups_claim not in _ADDRESS_CLAIMS and any("@" not in each for each in entries)
    remarks = {
        "too_many_groups": withheld,
        "no_claim": groups is None and wants_groups and not withheld,
        "object_ids": any(map(_OBJECT_ID.fullmatch, groups or ()))
        and not any(map(_OBJECT_ID.fullmatch, entries)),
        "unverified": bool(addressed) and not is_verified and any("@" in each for each in entries),
    }
    id_ = str(sources[0]["sub"])
    return Identity(
        id=id_,
        name=str(_first(sources, "preferred_username") or email or id_),
        arrived=[*addresses, *(groups or ())],
        matched=matched,
        remarks=[remark for remark, applies in remarks.items() if applies],
    )


def groups_in(sources: Sequence[Claims], claim: str) -> list[str] | None:
    found = _first(sources, claim)
    if isinstance(found, str):
        return [found]
    return list(map(str, found)) if isinstance(found, list) else None


def _first(sources: Sequence[Claims], claim: str) -> Any:
    """A claim's name may hold dots, as a URL does, or lead inwards, as `realm_access.roles`."""
    for claims in sources:
        found: Any = claims
        for step in [claim] if claim in claims else claim.split("."):
            found = found.get(step) if isinstance(found, Mapping) else None
        if found not in (None, ""):
            return found
    return None
