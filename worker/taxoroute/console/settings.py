"""The console's own settings: the TAXOROUTE_CONSOLE_* variables."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple, Self
from urllib.parse import urlsplit

from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError

from taxoroute.console.users import EVERYONE, Grant, Role
from taxoroute.policy.forms import LEGAL_TOPIC
from taxoroute.settings import Settings, SettingsError
from taxoroute.settings.sources import CONSOLE_PREFIX, own_variables, read_secret, unused_variables

_DEFAULTS = {
    "host": "127.0.0.1",
    "port": "9465",
    "url": "",
    "fields": "",
    "topic": "",
    "labels_topic": "",
    "oidc_issuer": "",
    "oidc_client_id": "",
    "oidc_scopes": "openid profile email",
    "oidc_groups_claim": "groups",
    "roles": "",
}
_SECRETS = ("token", "secret", "oidc_client_secret")
_NAMES = (*_DEFAULTS, *_SECRETS, *(f"{name}_file" for name in _SECRETS))
_LEAST_SECRET = 16
_URL = re.compile(r"https?://([\w.-]+|\[[\w:.]+\])(:\d{1,5})?(/[\w.~-]+)*", re.ASCII)
_LOOPBACK = ("127.0.0.1", "localhost", "::1")
_GOOGLE = "accounts.google.com"
_ANY_ENTRA_TENANT = re.compile(r"https://login\.microsoftonline\.\w+/(common|organizations)\b")
_ROLES_EXAMPLE = "{leads: publisher, support: reviewer, hardware-team: [Hardware], '*': viewer}"


def variable(name: str) -> str:
    return CONSOLE_PREFIX + name.upper()


class Provider(NamedTuple):
    """An OpenID provider, and the console's registration with it."""

    issuer: str
    client_id: str
    client_secret: str
    scopes: str
    groups_claim: str
    grants: Mapping[str, Grant]


@dataclass(frozen=True)
class ConsoleSettings:
    host: str
    port: int
    url: str
    """Where people open the console, if that is not where it listens."""
    topic: str
    labels_topic: str
    fields: Mapping[str, str]
    """The pointer of each field to show, by its title."""
    provider: Provider | None = field(repr=False)
    token: str = field(repr=False)
    secret: str = field(repr=False)
    warnings: tuple[str, ...] = ()

    @classmethod
    def load(
        cls, settings: Settings, flags: Mapping[str, str | None], environ: Mapping[str, str]
    ) -> Self:
        """Flags win over variables, and an empty variable counts as unset."""
        own = {k: v for k, v in own_variables(environ).items() if k.startswith(CONSOLE_PREFIX)}
        warnings = list(unused_variables(own, [variable(name) for name in _NAMES], ()))
        given = {n: text for n in _NAMES if (text := flags.get(n) or own.get(variable(n)))}
        values = _DEFAULTS | given | {name: _secret(name, given) for name in _SECRETS}
        if not values["port"].isdecimal() or int(values["port"]) > 65535:
            raise _refused("port", values, "write a port from 0 to 65535")
        url = values["url"].rstrip("/")
        if url and not _URL.fullmatch(url):
            raise _refused("url", values, "write an address such as https://HOST/PREFIX")
        if values["host"] not in _LOOPBACK and not url.startswith("https:"):
            warnings.append(
                "the console listens beyond this machine without TLS: put it behind a proxy, and "
                f"give the https:// address in {variable('url')}"
            )
        return cls(
            host=values["host"],
            port=int(values["port"]),
            url=url,
            topic=_own_topic(values, settings),
            labels_topic=_labels_topic(values, settings),
            fields=_fields(values),
            provider=_provider(values, given),
            token=values["token"],
            secret=values["secret"],
            warnings=tuple(warnings),
        )

    @property
    def open_topic(self) -> str:
        """Where the open messages of triage are kept."""
        return f"{self.topic}-open"

    @property
    def prefix(self) -> str:
        return urlsplit(self.url).path


def _refused(name: str, values: Mapping[str, str], remedy: str) -> SettingsError:
    return SettingsError(f"{variable(name)} is {values[name]!r}: {remedy}")


def _secret(name: str, given: Mapping[str, str]) -> str:
    text, path = given.get(name, ""), given.get(f"{name}_file")
    if text and path:
        raise SettingsError(f"{variable(name)} is also given as a file: keep one")
    text = read_secret(variable(f"{name}_file"), Path(path)).strip() if path else text
    if name != "oidc_client_secret" and (text or path) and len(text) < _LEAST_SECRET:
        raise SettingsError(
            f"{variable(name)} could be guessed: use at least {_LEAST_SECRET} characters, "
            "such as those of `openssl rand -hex 24`"
        )
    return text


def _own_topic(values: Mapping[str, str], settings: Settings) -> str:
    topic = values["topic"] or settings.usual_console_topic
    if not LEGAL_TOPIC.fullmatch(topic):
        raise _refused("topic", values, "use ASCII letters, digits, '.', '_' and '-'")
    if topic in (*settings.topic_plan.own, settings.triage_topic):
        raise _refused("topic", values, "the worker uses that topic, so choose another")
    return topic


def _labels_topic(values: Mapping[str, str], settings: Settings) -> str:
    """By default the installation's own, since a renamed one may have other readers."""
    read = settings.labels_topics
    own = [topic for topic in read if topic in settings.own_input_topics]
    topic = values["labels_topic"] or (*own, *read)[0]
    if topic not in read:
        raise _refused("labels_topic", values, "add it to TAXOROUTE_LABELS_TOPIC, for workers too")
    return topic


def _fields(values: Mapping[str, str]) -> dict[str, str]:
    fields = {}
    for entry in filter(None, map(str.strip, values["fields"].split(","))):
        title, _, pointer = ("", "", entry) if entry[0] == "/" else entry.partition("=")
        if not pointer.strip().startswith("/"):
            raise _refused("fields", values, "write pointers, such as /subject,Text=/ticket/body")
        fields[title.strip() or pointer[1:]] = pointer.strip()
    return fields


def _provider(values: Mapping[str, str], given: Mapping[str, str]) -> Provider | None:
    if not values["oidc_issuer"]:
        for name in given:
            if name.startswith("oidc_") or name == "roles":
                raise SettingsError(
                    f"{variable(name)} would not be used: also set {variable('oidc_issuer')}"
                )
        return None
    issuer = urlsplit(values["oidc_issuer"])
    if issuer.scheme != "https" and (issuer.scheme != "http" or issuer.hostname not in _LOOPBACK):
        raise _refused("oidc_issuer", values, "write the provider's https:// address")
    if _ANY_ENTRA_TENANT.match(values["oidc_issuer"]):
        raise _refused("oidc_issuer", values, "name your own tenant by its id, as in …/ID/v2.0")
    for name in ("oidc_client_id", "roles", "url"):
        if not values[name]:
            raise SettingsError(f"{variable('oidc_issuer')} needs {variable(name)}: set both")
    if values["token"]:
        raise SettingsError(f"{variable('token')} and a provider are two sign-ins: keep one")
    grants = _grants(values)
    if issuer.hostname == _GOOGLE and EVERYONE in grants:
        raise _refused(
            "roles", values, "anyone can sign in to Google, so for '*' write '@' and your domain"
        )
    return Provider(
        issuer=values["oidc_issuer"],
        client_id=values["oidc_client_id"],
        client_secret=values["oidc_client_secret"],
        scopes=" ".join(dict.fromkeys(["openid", *re.split("[ ,]+", values["oidc_scopes"])])),
        groups_claim=values["oidc_groups_claim"],
        grants=grants,
    )


def _grants(values: Mapping[str, str]) -> dict[str, Grant]:
    remedy = f"give each group a role, or a list of departments to review, as in {_ROLES_EXAMPLE}"
    try:
        roles = YAML(typ="base").load(values["roles"])  # Every scalar stays text.
    except YAMLError:
        roles = None
    if not roles or not isinstance(roles, dict):
        raise _refused("roles", values, remedy)
    grants = {}
    for group, role in roles.items():
        if isinstance(role, str) and role.upper() in Role.__members__:
            grants[group] = Grant(Role[role.upper()])
        elif role and isinstance(role, list) and all(isinstance(each, str) for each in role):
            grants[group] = Grant(Role.REVIEWER, frozenset(role))
        else:
            raise _refused("roles", values, f"{group!r} has {role!r}, but {remedy}")
    return grants
