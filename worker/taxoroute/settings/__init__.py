"""Every setting: what a process needs to start. Each is a flag and a variable."""

# ruff: noqa: RUF009 (`_setting` returns a dataclass field)

import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, fields
from datetime import timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Self

from taxoroute.problems import Setting
from taxoroute.settings.registry import REGISTRY_VARIABLES, RegistrySettings
from taxoroute.settings.sources import (
    CONSOLE_PREFIX,
    SettingsError,
    kafka_properties,
    own_variables,
    property_name,
    unused_variables,
)

if TYPE_CHECKING:
    from taxoroute.policy import TopicPlan

__all__ = [
    "SETTINGS",
    "Settings",
    "SettingsError",
    "flag",
    "parse_duration",
    "property_name",
    "spelling",
    "variable",
]

_RUN_VARIABLES = ("TAXOROUTE_ROLE", "TAXOROUTE_START", "TAXOROUTE_PROCESSES")
_BROKER = re.compile(
    r"(?:(\w+)://)?([\w.-]+|\[[\w:.%]+\]|[\da-fA-F]*:[\da-fA-F]*:[\da-fA-F:]*)?(?::(\d+))?"
)
_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400, "w": 604800}
_TOPICS = {
    "outputs_topic": "model-outputs",
    "labels_topic": "labels",
    "config_topic": "config",
    "triage_topic": "triage",
    "dead_letters_topic": "dead-letters",
    "ledger_topic": "ledger",
}
# An installation may lack these, or have used their names for something else before they came.
_OPTIONAL_TOPICS = {"audit_topic": "audit", "reassignments_topic": "reassignments"}


def parse_duration(text: str) -> timedelta:
    match = re.fullmatch(r"(\d{1,6}(?:\.\d+)?) ?([smhdw])", text)
    if not match or not float(match[1]):
        raise ValueError("write a positive number and a unit, such as 90s, 15m, 12h, 30d or 2w")
    return timedelta(seconds=float(match[1]) * _SECONDS[match[2]])


def _name(text: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9._-]{1,200}", text) or text in (".", ".."):
        raise ValueError("use up to 200 ASCII letters, digits, '.', '_' and '-'")
    return text


def _names(text: str) -> str:
    names = [name.strip() for name in text.split(",")]
    if "" in names:
        raise ValueError("a name is empty: write NAME, or several with one comma between them")
    for name in names:
        try:
            _name(name)
        except ValueError as error:
            raise ValueError(f"in {name!r}, {error}, and put commas between topics") from None
    return ",".join(names)


def _port(text: str) -> int:
    if not text.isdecimal() or int(text) > 65535:
        raise ValueError("write a port from 0 to 65535")
    return int(text)


def _brokers(text: str) -> str:
    """librdkafka passes over an address that it cannot read. It cannot read `tcp://`."""
    addresses = [re.sub("(?i)^tcp://", "", each) for each in text.replace(",", " ").split()]
    for address in addresses or [","]:
        if not (match := _BROKER.fullmatch(address)) or int(match[3] or 0) > 65535:
            raise ValueError("write HOST:PORT, or several with commas")
    return ",".join(addresses)


def _one_of(*choices: str) -> Callable[[str], str]:
    def parse(text: str) -> str:
        if text.lower() not in choices:
            raise ValueError(f"choose from {', '.join(choices)}")
        return text.lower()

    return parse


def _setting(default: str, parse: Callable[[str], Any], summary: str, shown: str = "") -> Any:
    return field(
        default=parse(default) if default else "",
        metadata={"parse": parse, "summary": summary, "default": shown or default},
    )


def _topic(suffix: str, summary: str, parse: Callable[[str], str] = _name) -> Any:
    return _setting("", parse, summary, shown=f"<app id>.{suffix}")


@dataclass(frozen=True, kw_only=True)
class Settings:
    """Topic names that are left empty are derived from the app id."""

    bootstrap_servers: str = _setting("localhost:9092", _brokers, "Kafka brokers, as HOST:PORT,...")
    app_id: str = _setting("taxoroute", _name, "Prefix of the topics and consumer groups.")
    instance_id: str = _setting(
        "", _name, "This worker's lasting name, unique among its peers.", shown="random"
    )
    http_host: str = _setting("127.0.0.1", str, "Address for metrics, probes and the status page.")
    http_port: int = _setting("9464", _port, "Their port; 0 picks a free one.")
    state_dir: Path = _setting(
        "taxoroute-state", Path, "The scorer's and tuner's local stores, which can be deleted."
    )
    label_horizon: timedelta = _setting("30d", parse_duration, "How long a decision awaits labels.")
    label_wait: timedelta = _setting("1d", parse_duration, "How long a label awaits its decision.")
    tuner_interval: timedelta = _setting(
        "5m", parse_duration, "The least time from one policy to the tuner's next."
    )
    outputs_topic: str = _topic("model-outputs", "The model's outputs, as NAME,...", _names)
    labels_topic: str = _topic("labels", "The true classes, as NAME,...", _names)
    config_topic: str = _topic("config", "Every policy published.")
    triage_topic: str = _topic("triage", "Decisions that stay at the root.")
    dead_letters_topic: str = _topic("dead-letters", "What could not be routed.")
    ledger_topic: str = _topic("ledger", "Decisions and labels, for the scorer.")
    audit_topic: str = _topic("audit", "Copies of the audit sample, for people to label.")
    reassignments_topic: str = _topic("reassignments", "People's orders to move tickets.")
    department_prefix: str = _topic("dept.", "Start of each department's topic name.")
    schema_registry_url: str = _setting(
        "", str, "Turns on Avro, Protobuf and JSON Schema.", shown="none"
    )
    log_level: str = _setting(
        "info", _one_of("debug", "info", "warning", "error"), "debug, info, warning or error."
    )
    log_format: str = _setting(
        "auto", _one_of("auto", "json", "text"), "json, text, or auto: text on a terminal."
    )
    # librdkafka properties. They hold secrets, so they are never shown.
    kafka: Mapping[str, str] = field(default_factory=dict, repr=False)
    registry: RegistrySettings | None = field(default=None, repr=False)
    # What was given and is not used, for whoever loaded the settings to tell the user.
    warnings: tuple[str, ...] = field(default=(), repr=False, compare=False)

    def __post_init__(self) -> None:
        for name, suffix in {**_TOPICS, "department_prefix": "dept."}.items():
            if not getattr(self, name):
                object.__setattr__(self, name, f"{self.app_id}.{suffix}")
        taken = {topic for _, topic in self._named_topics(_TOPICS)}
        for name, suffix in _OPTIONAL_TOPICS.items():
            usual = f"{self.app_id}.{suffix}"
            if not getattr(self, name):
                object.__setattr__(self, name, f"{usual}-2" if usual in taken else usual)
        users: dict[str, str] = {}
        for name, topic in self._named_topics(_TOPICS | _OPTIONAL_TOPICS):
            if users.get(topic) == name:
                raise SettingsError(f"{spelling(name)} has {topic!r} twice: name each topic once")
            if users.setdefault(topic, name) != name:
                raise SettingsError(
                    f"{spelling(users[topic])} and {spelling(name)} are both {topic!r}: "
                    "give each a topic of its own"
                )
        protocol = self.kafka.get("security.protocol", "plaintext")
        for prefix in re.findall(r"(\w+)://", self.bootstrap_servers):
            if prefix.lower() != protocol.lower():
                raise SettingsError(
                    f"{spelling('bootstrap_servers')} has {prefix}://, and Kafka's "
                    f"security.protocol is {protocol}: write HOST:PORT alone, and give any other "
                    "protocol in TAXOROUTE_KAFKA_SECURITY_PROTOCOL"
                )

    @classmethod
    def load(
        cls, flags: Mapping[str, str | None], properties: Iterable[str], environ: Mapping[str, str]
    ) -> Self:
        """Flags win over variables, and an empty variable counts as unset."""
        own = own_variables(environ).items()
        environ = {name: text for name, text in own if not name.startswith(CONSOLE_PREFIX)}
        known = [
            *(variable(setting.name) for setting in SETTINGS),
            *_RUN_VARIABLES,
            *REGISTRY_VARIABLES,
        ]
        flagged = {variable(name) for name, text in flags.items() if text}
        warnings = list(unused_variables(environ, known, flagged))
        values = {}
        for setting in SETTINGS:
            if flags.get(setting.name) == "":
                warnings.append(f"{flag(setting.name)} is empty, so it counts as not given")
            if text := flags.get(setting.name) or environ.get(variable(setting.name)):
                try:
                    values[setting.name] = setting.metadata["parse"](text)
                except ValueError as error:
                    raise SettingsError(f"{spelling(setting.name)} is {text!r}: {error}") from None
        if registry := RegistrySettings.load(values.get("schema_registry_url"), environ):
            values["schema_registry_url"] = ",".join(registry.urls)  # Without a login.
        kafka = kafka_properties(properties, environ)
        return cls(**values, kafka=kafka, registry=registry, warnings=tuple(warnings))

    @property
    def router_group(self) -> str:
        return f"{self.app_id}.router"

    @property
    def scorer_group(self) -> str:
        return f"{self.app_id}.scorer"

    @property
    def tuner_group(self) -> str:
        return f"{self.app_id}.tuner"

    @property
    def usual_console_topic(self) -> str:
        return f"{self.app_id}.console"

    @property
    def classic_groups(self) -> bool:
        """False if the groups use the protocol of KIP-848."""
        return self.kafka.get("group.protocol", "classic") == "classic"

    @property
    def outputs_topics(self) -> tuple[str, ...]:
        return tuple(self.outputs_topic.split(","))

    @property
    def labels_topics(self) -> tuple[str, ...]:
        return tuple(self.labels_topic.split(","))

    @property
    def input_topics(self) -> tuple[str, ...]:
        return self.outputs_topics + self.labels_topics

    @property
    def router_topics(self) -> tuple[str, ...]:
        """All that the router's group reads."""
        return (*self.input_topics, self.reassignments_topic)

    @property
    def optional_topics(self) -> dict[str, str]:
        """Those that routing goes on without, each with the name of its setting."""
        return {getattr(self, name): name for name in _OPTIONAL_TOPICS}

    @property
    def own_input_topics(self) -> list[str]:
        """The inputs that were not renamed. A renamed one is someone else's to create."""
        defaults = (f"{self.app_id}.{_TOPICS[name]}" for name in ("outputs_topic", "labels_topic"))
        return [topic for topic in defaults if topic in self.input_topics]

    @property
    def topic_plan(self) -> "TopicPlan":
        from taxoroute.policy import TopicPlan  # Loads NumPy, which `--help` must not.

        own = frozenset(topic for _, topic in self._named_topics(_TOPICS)) - {self.triage_topic}
        optional = frozenset((self.audit_topic, self.reassignments_topic))
        return TopicPlan(self.department_prefix, self.triage_topic, own, optional)

    def topic_to_send(self, kind: Literal["outputs", "labels"]) -> str:
        """For a command that writes one input. It does not guess among several."""
        first, *others = self.outputs_topics if kind == "outputs" else self.labels_topics
        if others:
            raise SettingsError(
                f"{spelling(f'{kind}_topic')} names {1 + len(others)} topics, and this command "
                f"writes to one: choose it, as with {flag(f'{kind}_topic')} {first}"
            )
        return first

    def _named_topics(self, names: Iterable[str]) -> list[tuple[str, str]]:
        """Each topic, after the setting that names it."""
        return [(name, topic) for name in names for topic in getattr(self, name).split(",")]


SETTINGS = tuple(setting for setting in fields(Settings) if setting.metadata)


def variable(name: str) -> str:
    return Setting(name).variable


def flag(name: str) -> str:
    return Setting(name).flag


def spelling(name: str) -> str:
    """How an error names a setting."""
    return str(Setting(name))
