"""Who is signed in, and what they may do."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from enum import IntEnum
from typing import NamedTuple

EVERYONE = "*"
"""The group of all for whom the provider sends groups. Some let anyone at all sign in."""


class Role(IntEnum):
    """Each may do all that those before it may."""

    VIEWER = 1
    REVIEWER = 2
    PUBLISHER = 3


class Grant(NamedTuple):
    role: Role
    departments: frozenset[str] | None = None
    """The only ones whose tickets a reviewer may see and settle."""


@dataclass(frozen=True)
class User:
    id: str
    """Lasting and unique, which a name need not be."""
    name: str
    """The author of what this user writes."""
    role: Role
    departments: frozenset[str] | None = None


def combined_grant(groups: Iterable[str], grants: Mapping[str, Grant]) -> Grant | None:
    """The highest role among these groups', in every department that one of them has it."""
    own = [grants[group] for group in groups if group in grants]
    if not own:
        return None
    role = max(grant.role for grant in own)
    limits = [grant.departments for grant in own if grant.role == role]
    return Grant(role, None if None in limits else frozenset().union(*filter(None, limits)))
