"""The admin client: waiting for its answers, and saying why one did not come."""

import time
from concurrent.futures import Future, wait
from contextlib import suppress
from typing import Any

from confluent_kafka import KafkaError, KafkaException

from taxoroute.kafka import clients, login
from taxoroute.kafka.clients import BrokerError, explain
from taxoroute.kafka.properties import Properties
from taxoroute.problems import Problem, Setting
from taxoroute.prose import moment
from taxoroute.settings import Settings

TIMEOUT_SECONDS = 5

_CONNECT_SECONDS = 15
_ANSWER_SECONDS = 0.2
_OVERDUE_SECONDS = 3
_NO_TOKEN = "Failed to acquire SASL OAUTHBEARER token: "
_CHECK_PROVIDER = (
    "check the provider, and its address, the client id and the secret in "
    "TAXOROUTE_KAFKA_SASL_OAUTHBEARER_*"
)


class Faults:
    """The client's `error_cb`. Why a call timed out, such as a refused login, shows only here."""

    def __init__(self, settings: Settings) -> None:
        self.recent: dict[int, str] = {}
        # Kept with its time: the client reports it once, long before the old token expires.
        self.no_token: str | None = None
        self._settings = settings

    def __call__(self, error: KafkaError) -> None:
        cause = login.without_secrets(self._settings, error.str())
        if cause.startswith(_NO_TOKEN):
            self.no_token = f"at {moment(int(time.time() * 1000))}: {cause.removeprefix(_NO_TOKEN)}"
        else:
            self.recent[error.code()] = cause


class Admin:
    """Ask through `client`, and wait here."""

    def __init__(self, settings: Settings, properties: Properties | None = None) -> None:
        self._settings = settings
        self._faults = Faults(settings)  # A callback that held `self` would keep the client alive.
        self.client = clients.admin(settings, self._faults, properties)

    def connect(self) -> int:
        """Say how many brokers there are."""
        answer = self.client.describe_cluster(request_timeout=_CONNECT_SECONDS)
        began = time.monotonic()
        while not self._answered(answer):
            self.client.poll(0)
            waited = time.monotonic() - began
            if self._faults.no_token and not self._faults.recent:
                raise self._without_token()
            if KafkaError._ALL_BROKERS_DOWN in self._faults.recent and waited > 2:
                raise self._unreachable("no answer")
            if waited > _CONNECT_SECONDS + _OVERDUE_SECONDS:
                raise self._overdue()
        return max(1, len(self.result(answer, "connect").nodes))

    def result(self, answer: Future[Any], action: str) -> Any:
        self.refusal(answer, action)
        return answer.result()

    def refusal(self, answer: Future[Any], action: str, *expected: int) -> int | None:
        """Wait for an answer, and give its error's code if that is an expected one."""
        if (error := self.error_of(answer)) is None:
            return None
        if error.code() in expected:
            return error.code()
        raise clients.refused(action, error)

    def error_of(self, answer: Future[Any], timeout: float = TIMEOUT_SECONDS) -> KafkaError | None:
        """Wait for the answer to a request that has this timeout. Raises if there is none."""
        # Counted in rounds, so that a process that was suspended does not give up on waking.
        rounds = int((timeout + _OVERDUE_SECONDS) / _ANSWER_SECONDS)
        if not any(self._answered(answer) for _ in range(rounds)):
            raise self._overdue()
        failure = answer.exception()
        self.client.poll(0)
        if not isinstance(failure, KafkaException):
            self._faults.recent.clear()
            return None
        error: KafkaError = failure.args[0]
        if error.code() in (KafkaError._TIMED_OUT, KafkaError._TRANSPORT):
            raise self._unreachable(explain(failure))
        return error

    def _answered(self, answer: Future[Any]) -> bool:
        """Wait a moment for an answer, and failing that have the client choose its broker anew.

        It sends most questions to one broker. Left alone, it waits five minutes for a lost one.
        """
        if not wait([answer], _ANSWER_SECONDS).done:
            with suppress(KafkaException):
                self.client.list_topics(self._settings.config_topic, timeout=_ANSWER_SECONDS)
        return answer.done()

    def _overdue(self) -> BrokerError:
        """One thread brings answers and fetches tokens, and retries a provider for a minute."""
        if login.uses_oidc(self._settings):
            return BrokerError(
                f"the identity provider gives Kafka's client no answer: {_CHECK_PROVIDER}"
            )
        return self._unreachable("no answer")

    def _without_token(self) -> BrokerError:
        return BrokerError(
            login.signing_failure(self._settings)
            or f"cannot get a token for Kafka: {_CHECK_PROVIDER} ({self._faults.no_token})"
        )

    def _unreachable(self, symptom: str) -> BrokerError:
        settings, faults = self._settings, dict(self._faults.recent)
        address = settings.bootstrap_servers
        no_token = self._faults.no_token if login.uses_oidc(settings) else None
        if login.signing_failure(settings) or (no_token and not faults):
            return self._without_token()
        if cause := faults.get(KafkaError._AUTHENTICATION):
            earlier = f". The identity provider failed to give a token {no_token}"
            return BrokerError(
                f"Kafka at {address} refused the login: {login.login_remedy(settings)} ({cause})"
                + (earlier if no_token else "")
            )
        if cause := faults.get(KafkaError._SSL):
            return BrokerError(
                f"TLS with Kafka at {address} failed: check TAXOROUTE_KAFKA_SSL_CA_LOCATION and "
                f"TAXOROUTE_KAFKA_SECURITY_PROTOCOL ({cause})"
            )
        cause = faults.get(KafkaError._RESOLVE) or faults.get(KafkaError._TRANSPORT) or symptom
        advice = ": check that it is running, and ", Setting("bootstrap_servers"), f" ({cause})"
        return BrokerError(Problem(f"cannot reach Kafka at {address}", *advice))
