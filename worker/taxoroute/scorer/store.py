"""One ledger partition's state on disk. Its keys are a stored format (docs/formats.md)."""

import shutil
import struct
from collections.abc import Iterator, Mapping
from itertools import islice
from pathlib import Path

import msgspec

from taxoroute.errors import TaxorouteError
from taxoroute.figures.confusions import Example
from taxoroute.figures.keys import UNKNOWN_NAMES, TotalKey, decode_key
from taxoroute.figures.running_totals import Flow
from taxoroute.figures.states import StoredState, decode_state, encode, state_keys
from taxoroute.figures.windows import WINDOWS, tick_length
from taxoroute.ledger.join import Lifetimes
from taxoroute.logs import log
from taxoroute.scorer.database import Database, store_errors

FORMAT = 2

_CHECKPOINT, _DEPARTURES, _EXPIRIES, _EXAMPLE = b"c", b"d", b"e", b"w"
_ROW = struct.Struct(">cQQ")  # Kind, tick and ledger offset: rows sort by when they are due.
_MOST_NAMES = 2000  # They come from messages, so there may be as many as there are ids.
_FAR_FUTURE = 2**63  # Examples sort by the time until then, which puts the newest first.

_sums = msgspec.msgpack.Decoder(list[int]).decode
_id_and_model = msgspec.msgpack.Decoder(tuple[str, str]).decode


class NewerStoreError(TaxorouteError):
    """A store from a later release. It is left untouched."""


class Checkpoint(msgspec.Struct):
    """What a store was made from, and how far it has come."""

    ledger_id: str
    lifetimes: Lifetimes
    clock: int
    """The tick at which the totals stand."""
    swept: int = 0
    """The last tick whose expired ids have all been deleted."""
    offset: int | None = None
    """The next one to read. None in a new store."""
    partition_counts: dict[int, int] = {}
    """The ledger time of the last record that was written for each."""


class Store:
    """Changes gather until `commit`, which makes them all at once. Reads do not see them before."""

    def __init__(self, folder: Path) -> None:
        _claim_format(folder)
        self._database = Database(folder)
        self._puts: dict[bytes, bytes] = {}
        self._deletes: list[bytes] = []
        self._old_examples: set[bytes] = set()
        self._deleted_since_flush = 0

    def checkpoint(self) -> Checkpoint | None:
        [value] = self._database.get([_CHECKPOINT])
        return None if value is None else msgspec.msgpack.decode(value, type=Checkpoint)

    def states(self, ids: list[str]) -> dict[str, StoredState]:
        """Those that exist."""
        values = self.encoded_states(state_keys(ids))
        return {id_: decode_state(value) for id_, value in zip(ids, values, strict=True) if value}

    def encoded_states(self, keys: list[bytes]) -> list[bytes | None]:
        return self._database.get(keys)

    def totals(self, prefix: bytes) -> list[tuple[TotalKey, list[int]]]:
        """Each total of a kind that is not zero, with its sum in each window."""
        found = self._database.scan(prefix, prefix + b"\xff")
        most = _MOST_NAMES if prefix == UNKNOWN_NAMES else None
        return [(decode_key(key), _sums(value)) for key, value in islice(found, most)]

    def counts(self, prefix: bytes, window: str) -> dict[bytes, int]:
        """As `totals`, for one window, and by the encoded key."""
        found, at = self._database.scan(prefix, prefix + b"\xff"), list(WINDOWS).index(window)
        return {key: _sums(value)[at] for key, value in found}

    def examples(self, confusion: bytes, window: str, checkpoint: Checkpoint) -> Iterator[Example]:
        """The ids that a confusion's total counts in this window, newest first."""
        prefix, horizon = _EXAMPLE + confusion, checkpoint.lifetimes.horizon
        now = checkpoint.clock * tick_length(checkpoint.lifetimes)
        for key, value in self._database.scan(prefix, prefix + b"\xff"):
            rest = key[len(prefix) :]
            at = _FAR_FUTURE - int.from_bytes(rest[:8])
            if at + (WINDOWS[window] or horizon) <= now:
                return
            if msgspec.msgpack.decode(value, type=int) + horizon > now:
                yield Example(at, _id_and_model(rest[8:])[0])

    def replace_examples(self, id_: str, old: StoredState, new: StoredState) -> None:
        """Call for each change of a state that is, or was, confused."""
        for key, _ in _examples(id_, old):
            self._puts.pop(key, None)
            self._old_examples.add(key)
        for key, value in _examples(id_, new):
            self._puts[key] = value
            self._old_examples.discard(key)

    def put_states(self, encoded: dict[bytes, bytes]) -> None:
        """It takes over the dictionary, which spares a copy."""
        encoded.update(self._puts)
        self._puts = encoded

    def delete_states(self, states: Mapping[str, StoredState]) -> None:
        self._deletes += state_keys(states)
        for id_, state in states.items():
            if state.confused:
                self._deletes += (key for key, _ in _examples(id_, state))

    def add_to_totals(self, changes: Mapping[bytes, list[int]], sign: int) -> None:
        """Call at most once between commits."""
        keys = list(changes)
        for key, value in zip(keys, self._database.get(keys), strict=True):
            before = _sums(value) if value else [0] * len(WINDOWS)
            after = [old + sign * change for old, change in zip(before, changes[key], strict=True)]
            if any(after):
                self._puts[key] = encode(after)
            else:
                self._deletes.append(key)

    def put_departures(self, tick: int, offset: int, flow: Flow) -> None:
        self._puts[_ROW.pack(_DEPARTURES, tick, offset)] = encode(flow)

    def put_expiries(self, tick: int, offset: int, ids: list[str]) -> None:
        self._puts[_ROW.pack(_EXPIRIES, tick, offset)] = encode(ids)

    def take_departures(self, tick: int) -> Iterator[Flow]:
        """Delete and yield each row of what leaves a window at this tick.

        The newest come first, so a count never leaves before the correction that took it back.
        """
        rows = [key for key, _ in self._rows(_DEPARTURES, tick - 1, tick)]
        for key in reversed(rows):
            self._deletes.append(key)
            yield self._flow(key)

    def next_departure(self, after: int, until: int) -> int | None:
        """The first tick in this range at which anything leaves a window."""
        return next((_ROW.unpack(key)[1] for key, _ in self._rows(_DEPARTURES, after, until)), None)

    def take_expiries(self, after: int, until: int) -> tuple[int, list[str]] | None:
        """Delete the first row of ids that is due in this range, and give its tick and ids."""
        for key, value in self._rows(_EXPIRIES, after, until):
            self._deletes.append(key)
            return _ROW.unpack(key)[1], msgspec.msgpack.decode(value, type=list[str])
        return None

    def commit(self, checkpoint: Checkpoint) -> None:
        self._puts[_CHECKPOINT] = encode(checkpoint)
        self._deletes += self._old_examples
        self._database.write(self._puts, self._deletes)
        self._deleted_since_flush += len(self._deletes)
        self._puts, self._deletes, self._old_examples = {}, [], set()

    def free_disk(self) -> None:
        """Deletions free nothing until they are flushed, which only traffic would bring about."""
        if self._deleted_since_flush > self._database.keys_on_disk() // 4:
            self._database.flush()
            self._deleted_since_flush = 0

    def close(self) -> None:
        self._database.close()

    def _flow(self, key: bytes) -> Flow:
        [value] = self._database.get([key])
        return msgspec.msgpack.decode(value, type=Flow) if value else []

    def _rows(self, kind: bytes, after: int, until: int) -> Iterator[tuple[bytes, bytes]]:
        return self._database.scan(_ROW.pack(kind, after + 1, 0), _ROW.pack(kind, until + 1, 0))


def _examples(id_: str, state: StoredState) -> Iterator[tuple[bytes, bytes]]:
    """A key and a value for each wrong decision of an id."""
    for confusion, at, each in state.confusions():
        order = (_FAR_FUTURE - at).to_bytes(8)
        yield _EXAMPLE + confusion + order + encode((id_, each.model)), encode(each.at)


def _claim_format(folder: Path) -> None:
    """The format stands outside the database, which a later release may change as well."""
    marker = folder / "FORMAT"
    with store_errors(OSError):
        text = marker.read_bytes().strip() if marker.exists() else b""
        found = int(text) if text.isdigit() and len(text) < 6 else 0
        if found > FORMAT:
            raise NewerStoreError(
                f"{folder} has format {found}, and this release reads up to {FORMAT}: "
                "upgrade taxoroute, or delete that folder to rebuild it"
            )
        if found < FORMAT:
            if found:
                log.info("a store of an earlier release is rebuilt", folder=str(folder))
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir(parents=True)
            marker.write_text(f"{FORMAT}\n")
