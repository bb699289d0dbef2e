"""Questions to a Schema Registry, over Confluent's HTTP API."""

import re
import ssl
import time
from base64 import b64encode
from collections.abc import Iterator
from concurrent.futures import Future, wait
from http.client import HTTPException
from threading import Thread
from typing import NamedTuple
from urllib.error import HTTPError, URLError
from urllib.parse import quote
from urllib.request import Request, urlopen
from uuid import UUID

import msgspec

from taxoroute.errors import ServiceError, TaxorouteError
from taxoroute.messages.framing import SchemaId
from taxoroute.settings.registry import RegistrySettings, variable

_WAIT_SECONDS = 5
_SOCKET_SECONDS, _ABANDON_SECONDS = 10, 60
_GLANCE_SECONDS = 2  # For a URL that has others behind it.
_PAUSE_SECONDS = 1  # After a failure, before the registry is asked again.
_LARGEST_ANSWER = 16 << 20
_NOT_FOUND = (40401, 40402, 40403)
_PASSING = (408, 429)
_SERIALIZED = "format=serialized"  # A Protobuf schema as a descriptor, which needs no compiler.
_CANNOT_SERIALIZE = (400, 422, 500, 501)
_CONTEXT = re.compile(r":\.[^:]*:")


class RegistryError(ServiceError):
    """The registry gave no answer to go by. A command gives up; the router tries again."""


class Reference(msgspec.Struct, frozen=True):
    name: str
    subject: str
    version: int


class _Rule(msgspec.Struct):
    kind: str | None = msgspec.field(name="type", default=None)
    disabled: bool | None = None


class _RuleSet(msgspec.Struct, rename="camel"):
    encoding_rules: list[_Rule] | None = None


class Schema(msgspec.Struct):
    text: str = msgspec.field(name="schema")
    kind: str | None = msgspec.field(name="schemaType", default=None)
    """None is Avro."""
    references: list[Reference] | None = None
    subject: str | None = None
    """Outside the default context, it begins with that: `:.staging:outputs-value`."""
    rules: _RuleSet | None = msgspec.field(name="ruleSet", default=None)

    @property
    def encrypts_payloads(self) -> bool:
        rules = self.rules.encoding_rules if self.rules else None
        return any(each.kind == "ENCRYPT_PAYLOAD" and not each.disabled for each in rules or ())

    def qualified_references(self) -> Iterator[Reference]:
        """One that names no context is in this schema's."""
        context = _CONTEXT.match(self.subject or "")
        for each in self.references or ():
            if context and not _CONTEXT.match(each.subject):
                yield msgspec.structs.replace(each, subject=context[0] + each.subject)
            else:
                yield each


class _Refusal(msgspec.Struct):
    error_code: int = 0


class _Question(NamedTuple):
    path: str | None
    at: float
    answer: Future[bytes | None]


class RegistryClient:
    """Each question is asked in a thread, so that no way of being slow can hold up the caller."""

    def __init__(self, settings: RegistrySettings) -> None:
        self._settings = settings
        self._urls = list(settings.urls)  # The one that answered last stands first.
        self._tls = settings.tls_context()
        self._asked: _Question | None = None
        self._failure, self._failed_at = "", -float("inf")

    def schema(self, schema: SchemaId, subject: str | None, *, as_text: bool) -> Schema | None:
        """None if the registry does not have it.

        Each of Confluent's contexts numbers its own schemas, and the subject tells which is meant.
        """
        path = f"schemas/{'guids' if isinstance(schema, UUID) else 'ids'}/{schema}"
        form = "" if as_text else _SERIALIZED
        if subject and isinstance(schema, int):
            query = f"subject={quote(subject, safe='')}&{form}".removesuffix("&")
            if found := self._schema(f"{path}?{query}"):
                return found
        # A subject need not be named after its topic, and not every registry then looks further.
        return self._schema(f"{path}?{form}".removesuffix("?"))

    def referenced(self, reference: Reference, *, as_text: bool) -> Schema | None:
        path = f"subjects/{quote(reference.subject, safe='')}/versions/{reference.version}"
        return self._schema(f"{path}?deleted=true" + ("" if as_text else f"&{_SERIALIZED}"))

    def check(self) -> None:
        """Raise unless a registry answers, and takes the login."""
        self._get(None)

    def _schema(self, path: str) -> Schema | None:
        answer = self._get(path)
        try:
            return None if answer is None else msgspec.json.decode(answer, type=Schema)
        except (msgspec.DecodeError, UnicodeDecodeError):
            raise self._fail(_no_registry(self._urls[0], "something that is no schema")) from None

    def _get(self, path: str | None) -> bytes | None:
        if time.monotonic() - self._failed_at < _PAUSE_SECONDS:
            raise RegistryError(self._failure)
        # A slow answer is still awaited on the next try.
        asked = self._asked
        if not asked or asked.path != path or time.monotonic() - asked.at > _ABANDON_SECONDS:
            asked = self._asked = _Question(path, time.monotonic(), Future())
            Thread(target=self._answer, args=(path, asked.answer), daemon=True).start()
        answer = asked.answer
        if not wait([answer], _WAIT_SECONDS).done:
            raise RegistryError(_unreachable(self._urls[0], f"no answer in {_WAIT_SECONDS} s"))
        self._asked = None
        try:
            return answer.result()
        except TaxorouteError as error:
            raise self._fail(str(error)) from None

    def _fail(self, cause: str) -> RegistryError:
        self._failure, self._failed_at = cause, time.monotonic()
        return RegistryError(cause)

    def _answer(self, path: str | None, answer: Future[bytes | None]) -> None:
        failures = []
        # A silent host must not use up the caller's wait, and a slow one still gets its time.
        glances = [(url, _GLANCE_SECONDS) for url in self._urls[:-1]]
        for url, seconds in (*glances, *((url, _SOCKET_SECONDS) for url in self._urls[::-1])):
            try:
                found = self._ask(url, path, seconds)
            except Exception as error:
                failures.append(error)
            else:
                self._urls = sorted(self._urls, key=url.__ne__)
                answer.set_result(found)
                return
        answer.set_exception(failures[0])

    def _ask(self, url: str, path: str | None, seconds: float) -> bytes | None:
        if path is not None:
            status, body = self._request(url, path, seconds)
            if status in _CANNOT_SERIALIZE and path.endswith(_SERIALIZED):
                status, body = self._request(url, path.removesuffix(_SERIALIZED)[:-1], seconds)
            if status == 200:
                return body
            if status == 404 and _error_code(body) in _NOT_FOUND:
                return None
            if status != 403:
                _raise_unless_final(url, path, status)
            elif not self._settings.forbidden_is_unknown:
                raise RegistryError(
                    f"{_refused(url, path, status)}. Redpanda also answers so for a schema that "
                    "does not exist: to get past its records, set "
                    f"{variable('forbidden')}=dead_letter"
                )
        # Any other refusal is of an unknown schema only if this is a registry at all.
        status, body = self._request(url, "schemas/types", seconds)
        _raise_unless_final(url, "schemas/types", status)
        if status != 200 or not body.lstrip().startswith(b"["):
            raise RegistryError(_no_registry(url, f"HTTP {status}"))
        return None

    def _request(self, url: str, path: str, seconds: float) -> tuple[int, bytes]:
        try:
            try:
                response = urlopen(self._signed(url, path), None, seconds, context=self._tls)
            except HTTPError as refusal:
                response = refusal
            with response:
                return response.status, response.read(_LARGEST_ANSWER)
        except (OSError, HTTPException, ValueError, OverflowError) as error:
            cause = error.reason if isinstance(error, URLError) else error
            if isinstance(cause, ssl.SSLError):
                raise RegistryError(
                    f"TLS with the Schema Registry at {url} failed: check {variable('ssl_*')} "
                    f"({cause})"
                ) from None
            # What a server sent in place of HTTP could echo the login.
            shown = cause if isinstance(cause, OSError) else type(cause).__name__
            raise RegistryError(_unreachable(url, str(shown))) from None

    def _signed(self, url: str, path: str) -> Request:
        accept = "application/vnd.schemaregistry.v1+json, application/json"
        request = Request(f"{url}/{path}", headers={"Accept": accept})
        secret = self._settings.secret
        # Unredirected, so that the login never follows a redirect to another host.
        if token := secret("token"):
            request.add_unredirected_header("Authorization", f"Bearer {token}")
        elif user := secret("username"):
            login = b64encode(f"{user}:{secret('password')}".encode()).decode()
            request.add_unredirected_header("Authorization", f"Basic {login}")
        return request


def _raise_unless_final(url: str, path: str, status: int) -> None:
    if status in (401, 403):
        raise RegistryError(_refused(url, path, status))
    if status in _PASSING or status >= 500:
        raise RegistryError(_unreachable(url, f"HTTP {status} for {path.partition('?')[0]}"))


def _refused(url: str, path: str, status: int) -> str:
    return (
        f"the Schema Registry at {url} refused the login (HTTP {status} for "
        f"{path.partition('?')[0]}): check {variable('username')} and {variable('password')}, or "
        f"{variable('token')}, and that this user may read the subjects"
    )


def _error_code(body: bytes) -> int:
    try:
        return msgspec.json.decode(body, type=_Refusal).error_code
    except (msgspec.DecodeError, UnicodeDecodeError):
        return 0


def _unreachable(url: str, symptom: str) -> str:
    return (
        f"cannot reach the Schema Registry at {url}: check that it is running, and "
        f"{variable('url')} ({symptom})"
    )


def _no_registry(url: str, answer: str) -> str:
    return (
        f"{url} is no Schema Registry, as it answers with {answer}: check {variable('url')}. "
        "Apicurio's ends in /apis/ccompat/v7, or v6"
    )
