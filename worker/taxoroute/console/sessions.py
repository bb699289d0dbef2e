"""Which sessions have ended. A cookie can be copied, so only the journal can say."""

import hashlib
from contextlib import suppress
from threading import Event

from taxoroute.console.journal import Journal
from taxoroute.console.journal_writer import JournalWrite, JournalWriter, NotSentError


class Sessions:
    """A session is known by its token. To begin one writes nothing, so it needs no Kafka."""

    def __init__(self, journal: Journal, writer: JournalWriter) -> None:
        self._journal, self._writer = journal, writer
        self._unwritten: dict[str, str] = {}
        """Who has ended a session that the journal does not have yet, by its token."""

    def has_ended(self, token: str) -> bool:
        """As far as this console has heard."""
        return token in self._unwritten or self.has_ended_everywhere(token)

    def has_ended_everywhere(self, token: str) -> bool:
        return self._journal.get(_subject(token)) is not None

    def end(self, token: str, author: str) -> None:
        """It ends here at once. If Kafka does not take the entry now, `run` keeps trying."""
        self._unwritten[token] = author
        with suppress(NotSentError):
            if not self.has_ended_everywhere(token):
                # `run` can retry a write that is still under way.
                self._writer.write(_subject(token), author, lambda last: last or JournalWrite({}))
            self._unwritten.pop(token, None)

    def run(self, stop: Event) -> None:
        while not stop.wait(1):
            for token, author in self._unwritten.copy().items():
                if not stop.is_set():
                    self.end(token, author)


def _subject(token: str) -> str:
    return f"session/{hashlib.sha256(token.encode()).hexdigest()[:32]}"
