"""The departments that roles name, held against the policy in force."""

from collections.abc import Mapping
from threading import Event

from taxoroute.console.rights import department_meant
from taxoroute.console.settings import variable
from taxoroute.console.users import Grant
from taxoroute.kafka.live_config import LiveConfig
from taxoroute.logs import log
from taxoroute.policy import Policy


def unknown_departments(grants: Mapping[str, Grant], policy: Policy) -> list[tuple[str, str]]:
    """Each group and name that is no department."""
    return [
        (group, name)
        for group, grant in grants.items()
        for name in sorted(grant.departments or ())
        if department_meant(name, policy.names) is None
    ]


def log_unknown_departments(grants: Mapping[str, Grant], config: LiveConfig, stop: Event) -> None:
    """Once each, whether it is so at the start or a later policy makes it so."""
    told: list[tuple[str, str]] = []
    while not stop.wait(1):
        if policy := config.current:
            unknown = unknown_departments(grants, policy)
            for group, name in (each for each in unknown if each not in told):
                remedy = f"correct it in {variable('roles')}"
                log.warning("a role names no department", group=group, name=name, remedy=remedy)
            told = unknown
