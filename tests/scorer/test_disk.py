"""The state folder: what is kept, what is rebuilt, and what is freed."""

from contextlib import closing, suppress

import pytest

from taxoroute.errors import TaxorouteError
from taxoroute.figures.windows import DAY, MINUTE
from taxoroute.scorer import folder
from taxoroute.scorer.database import StoreError
from taxoroute.scorer.folder import StateFolder
from taxoroute.scorer.store import NewerStoreError, Store
from tests.scorer.books import LIFETIMES, START, Scoring
from tests.support.messages import scored
from tests.support.waiting import wait_for


@pytest.fixture
def used(tmp_path):
    with closing(Scoring(tmp_path)) as scoring:
        scoring.send(scored("a", Web=1))
        scoring.tend()
        scoring.crash()  # Opening again moves the log's content into a table file.
    return tmp_path


def offset_on_opening(path, ledger_id="ledger", lifetimes=LIFETIMES):
    with closing(StateFolder(path, lifetimes)) as state:
        store, checkpoint = state.open(0, ledger_id, START)
        store.close()
    return checkpoint.offset


def size(path):
    total = 0
    for file in path.glob("*/*"):
        with suppress(FileNotFoundError):
            total += file.stat().st_size
    return total


@pytest.mark.parametrize(
    "change",
    [
        {"ledger_id": "another"},
        {"lifetimes": LIFETIMES._replace(horizon=DAY)},
        {"lifetimes": LIFETIMES._replace(wait=MINUTE)},
    ],
)
def test_a_store_is_rebuilt_for_another_ledger_or_other_lifetimes(used, change):
    assert offset_on_opening(used) == 1
    assert offset_on_opening(used, **change) is None


@pytest.mark.parametrize("name", ["FORMAT", "CURRENT", "MANIFEST-*", "*.sst"])
@pytest.mark.parametrize("content", [b"", b"\xffgarbage" * 99, None], ids=["empty", "bad", "gone"])
def test_a_store_with_a_damaged_file_is_rebuilt(used, name, content):
    [file] = used.glob(f"partition-0/{name}")
    file.unlink() if content is None else file.write_bytes(content)
    assert offset_on_opening(used) is None


@pytest.mark.parametrize("name", ["OPTIONS-*", "*.json", "IDENTITY", "*.log"])
def test_damage_to_any_other_file_still_lets_the_store_open(used, name):
    files = list(used.glob(f"partition-0/{name}"))
    assert files
    for file in files:
        file.write_bytes(b"\xffgarbage" * 99)
    assert offset_on_opening(used) in (1, None)


def test_a_store_that_opens_but_cannot_give_its_checkpoint_is_rebuilt_at_once(used, monkeypatch):
    def damaged(_):
        raise StoreError("block checksum mismatch")

    monkeypatch.setattr(Store, "checkpoint", damaged)
    assert offset_on_opening(used) is None


def test_a_newer_store_is_refused_and_left_alone(used):
    marker = used / "partition-0" / "FORMAT"
    marker.write_text("3\n")
    with pytest.raises(NewerStoreError, match=r"format 3.*upgrade taxoroute"):
        offset_on_opening(used)
    marker.write_text("2\n")
    assert offset_on_opening(used) == 1


def test_a_folder_in_use_or_unusable_names_the_setting(scoring):
    with pytest.raises(TaxorouteError, match=r"in use.*TAXOROUTE_STATE_DIR"):
        StateFolder(scoring.path, LIFETIMES)
    with pytest.raises(TaxorouteError, match=r"cannot use.*TAXOROUTE_STATE_DIR"):
        StateFolder(scoring.path / "partition-0" / "FORMAT", LIFETIMES)


def test_only_stores_that_have_long_been_anothers_are_deleted(used, monkeypatch):
    (used / "partition-notes").mkdir()
    with closing(StateFolder(used, LIFETIMES)) as state:
        state.open(1, "ledger", START)[0].close()
        state.tidy([1])
        assert (used / "partition-0").exists()
        monkeypatch.setattr(folder, "_KEPT_UNOWNED_SECONDS", 0)
        state.tidy([1])
    assert sorted(each.name for each in used.iterdir()) == ["partition-1", "partition-notes"]


def test_expiry_frees_the_disk_without_further_traffic(scoring):
    for batch in range(30):
        scoring.send(*(scored(f"{n * 7919 % 10007:x}-{batch}", Web=1) for n in range(4000)))
        scoring.wait(MINUTE)
    scoring.crash()
    full = size(scoring.path)
    scoring.now += 31 * DAY

    def freed():
        scoring.tend()
        return size(scoring.path) < full / 10

    wait_for(freed, timeout=30, interval=0.01)
