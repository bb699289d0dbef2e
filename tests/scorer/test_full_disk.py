"""A disk that is really full: a small filesystem, mounted where only one process sees it."""

import errno
import os
import subprocess
import sys
from contextlib import closing, suppress
from pathlib import Path

import pytest
import rocksdict

from taxoroute.scorer.database import Database, DiskFullError, StoreError, store_errors
from taxoroute.scorer.folder import StateFolder
from tests.scorer.books import DOCUMENT, LIFETIMES, START, Scoring
from tests.support.messages import scored
from tests.support.waiting import wait_for, wait_until_equal

MOUNTED = 'mount -t tmpfs -o size=8m,nr_inodes=200 disk "$0" && exec "$@"'


class Disk:
    """`path` is on a filesystem of 8 MB."""

    def __init__(self, path):
        self.path = path

    def fill(self, *, but=0):
        with (self.path / "ballast").open("wb", buffering=0) as ballast:
            with suppress(OSError):
                while True:
                    ballast.write(bytes(4096))
            ballast.truncate(ballast.tell() - but)

    def fill_with_files(self):
        with suppress(OSError):
            for number in range(1000):
                (self.path / f"ballast-{number}").touch()

    def free(self):
        for ballast in self.path.glob("ballast*"):
            ballast.unlink()


@pytest.fixture
def disk(tmp_path):
    """Other processes reach the mount by way of its holder's root."""
    holder = [sys.executable, "-c", "print(flush=True); input()"]
    command = ["unshare", "--map-root-user", "--mount", "sh", "-c", MOUNTED, tmp_path, *holder]
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    with subprocess.Popen(command, **pipes) as process:
        if not process.stdout.readline():
            pytest.skip(f"cannot mount a filesystem: {process.stderr.read().decode()}")
        yield Disk(Path(f"/proc/{process.pid}/root{tmp_path}"))


@pytest.mark.parametrize("code", [errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EIO])
def test_only_a_lack_of_room_is_told_from_damage(code):
    with pytest.raises(StoreError) as raised, store_errors():
        raise Exception(f"IO error: While appending to file: 000004.log: {os.strerror(code)}")
    assert isinstance(raised.value, DiskFullError) == (code != errno.EIO)


@pytest.mark.parametrize("room", [0, 8192, 24_576])
def test_a_store_outlasts_failed_writes_and_failed_openings(disk, room):
    with closing(Scoring(disk.path / "state")) as scoring:
        scoring.send(scored("saved", Web=1))
        scoring.tend()
        disk.fill(but=room)
        scoring.send(*(scored(number, Web=1) for number in range(2000)))
        for attempt in (scoring.tend, *[lambda: (scoring.crash(), scoring.tend())] * 2):
            with pytest.raises(DiskFullError):
                attempt()
        disk.free()
        scoring.ledger[0] = None  # A rebuild would need it.
        scoring.crash()
        assert scoring.counts().decided.total() == 2001


def test_a_store_that_is_also_damaged_is_rebuilt_once_there_is_room(disk):
    with closing(Scoring(disk.path / "state")) as scoring:
        scoring.send(scored("a", Web=1))
        scoring.tend()
    (disk.path / "state/partition-0/CURRENT").write_text("garbage")
    disk.fill()
    with closing(StateFolder(disk.path / "state", LIFETIMES)) as folder:
        with suppress(DiskFullError):
            folder.open(0, "ledger", START)[0].close()
        disk.free()
        store, checkpoint = folder.open(0, "ledger", START)
        store.close()
    assert checkpoint.offset is None


def write_and_close(path):
    with closing(Database(path)) as database:
        database.flush()
        with pytest.raises(DiskFullError):
            database.write({b"a": b"b"}, [])


def test_without_room_to_compact_nothing_waits_inside_rocksdb(disk):
    options = rocksdict.Options(raw_mode=True)
    options.set_disable_auto_compactions(True)
    with closing(rocksdict.Rdict(str(disk.path / "store"), options)) as rocks:
        for number in range(40):
            rocks[b"a"], rocks[bytes([number])] = b"", os.urandom(50_000)
            rocks.flush()
    for saved_options in disk.path.glob("store/OPTIONS-*"):
        saved_options.unlink()
    disk.fill(but=500_000)
    # Such a wait holds the GIL, so only another process can time it out.
    script = f"import sys, {__name__} as tests; tests.write_and_close(sys.argv[1])"
    root = Path(__file__).parents[2]
    subprocess.run(
        [sys.executable, "-c", script, disk.path / "store"], cwd=root, timeout=60, check=True
    )


def test_a_worker_routes_on_says_why_it_waits_and_resumes_without_a_rebuild(system, disk):
    def send(start, stop):
        system.produce("model-outputs", [scored(number, Web=1) for number in range(start, stop)])

    def wait_until_waiting():
        wait_for(lambda: "(TAXOROUTE_STATE_DIR) is full" in worker.get("/readyz")[1])
        assert worker.healthy()
        [partition] = worker.status()["stages"]["scorer"]["partitions"]
        assert "free some space" in partition["fault"]

    def wait_until_counted(count):
        wait_until_equal(lambda: worker.metrics().sum("decided", window="all"), count)

    system.install(DOCUMENT, partitions=1)
    disk.fill_with_files()  # Not even the state folder can be made.
    worker = system.start_worker(state_dir=disk.path / "state", wait=False)
    wait_until_waiting()
    send(0, 100)
    disk.free()
    wait_until_counted(100)

    disk.fill()
    send(100, 1000)
    wait_until_waiting()
    wait_until_equal(lambda: worker.metrics().sum("decisions_total"), 1000)
    assert worker.stop() == 0
    worker.start()
    wait_until_waiting()
    disk.free()
    wait_until_counted(1000)
    worker.wait_until_ready()
    events = [each["event"] for each in worker.events()]
    assert (events.count("rebuilding a partition"), events.count("partition not scored")) == (1, 3)
