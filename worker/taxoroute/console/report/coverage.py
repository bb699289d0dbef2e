"""Which of the chosen days there are figures for, and what a reader must be told of the rest."""

from collections.abc import Iterator
from datetime import date, timedelta
from typing import NamedTuple

from taxoroute.console.overview.ledger_index import LedgerTimes
from taxoroute.console.overview.times import Times
from taxoroute.prose import duration

_ONE_DAY = timedelta(days=1)


class Day(NamedTuple):
    """In the reader's zone, where it may have 23 or 25 hours."""

    date: date
    start: int
    end: int


class Coverage(NamedTuple):
    """Times are in milliseconds."""

    first: date
    last: date
    times: Times
    now: int
    horizon: int
    ledger: LedgerTimes
    waits_since: int | None
    """Triage may have dropped what came earlier. None while its queue is not known in full."""

    @property
    def kept_since(self) -> int:
        return self.ledger.clock - self.horizon

    @property
    def begins(self) -> int:
        return max(self.kept_since, self.ledger.first_record)

    def days(self) -> list[Day]:
        if not (first_record := self.ledger.first_record):
            return []
        # The very millisecond of a midnight is counted with the day that it ends.
        times, earliest = self.times, max(self.kept_since, first_record - 1)
        first, last = max(self.first, times.date(earliest)), min(self.last, times.date(self.now))
        dates = (first + number * _ONE_DAY for number in range((last - first).days + 1))
        return [Day(each, times.midnight(each), times.midnight(each + _ONE_DAY)) for each in dates]

    def note(self, day: Day) -> str:
        """Why a day's figures are not those of a whole day."""
        notes = {
            f"from {self.times.hour(self.begins)}": day.start < self.begins,
            "so far": day.end > self.now,
            "may be incomplete": day.start < self.ledger.whole_since,
            "waits are incomplete": day.start < (self.waits_since or 0) > self.begins,
        }
        return ", ".join(note for note, applies in notes.items() if applies)

    def caveats(self) -> Iterator[str]:
        times, ledger, days = self.times, self.ledger, self.days()
        if not ledger.first_record:
            yield "No ticket has been decided yet."
        elif times.midnight(self.first) < self.begins:
            since = times.moment(self.begins)
            yield (
                f"The range reaches back beyond the {duration(self.horizon)} that tickets count "
                f"for. There are no figures from before {since}."
                if self.begins == self.kept_since
                else f"The range begins before the first ticket on record, which came on {since}."
            )
        if self.last > times.date(self.now):
            yield "The range reaches into the future. The days after today are left out."
        if not days:
            return
        if 0 < ledger.last_decision < days[-1].start:
            yield f"No ticket has been decided since {times.moment(ledger.last_decision)}."
        if ledger.whole_since > max(days[0].start, self.kept_since):
            yield (
                f"Figures from before {times.moment(ledger.whole_since)} may be incomplete. Kafka "
                "had deleted part of the record of decisions before the console read it."
            )
        if ledger.last_damage > days[0].start:
            yield (
                "Part of the record of decisions is unreadable, and is left out. That last "
                f"happened on {times.moment(ledger.last_damage)}."
            )
        if self.waits_since is None:
            yield "The waits are left out, since the console has not read all of triage."
        elif self.waits_since > max(days[0].start, self.begins):
            yield (
                f"The waits are of the tickets that came after {times.moment(self.waits_since)}, "
                "since triage keeps nothing older."
            )
