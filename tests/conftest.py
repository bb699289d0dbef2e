"""Fixtures for every test: one real broker, an isolated system on it, and the reference data.

TEST_KAFKA_BOOTSTRAP names a running broker to use. TEST_FORBID_SKIPS makes any skip a failure.
"""

import gc
import os
import shutil
import tempfile
from contextlib import ExitStack
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from tests.scheduling import ByFile, needs_of, put_waiting_first

pytest.register_assert_rewrite("tests.support")
# As in the program itself: the matrices are small, and more threads would only spin.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
os.environ.setdefault("OMP_NUM_THREADS", "1")

SHARED_DATA = Path(__file__).resolve().parents[2] / "shared" / "data"
BROKER_FOLDER = pytest.StashKey[Path]()

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def broker(pytestconfig):
    """The address of a real broker, which all tests share and none may harm."""
    if running := os.environ.get("TEST_KAFKA_BOOTSTRAP"):
        return running
    from tests.support.broker import Broker
    from tests.support.shared_brokers import shared_broker

    return shared_broker(Broker, pytestconfig.stash[BROKER_FOLDER]).bootstrap


@pytest.fixture(scope="session")
def secure_broker(pytestconfig):
    """A shared `SecureBroker`. Grant rights only on names under the test's own app id."""
    from tests.support.secure_broker import SecureBroker
    from tests.support.shared_brokers import shared_broker

    return shared_broker(SecureBroker, pytestconfig.stash[BROKER_FOLDER])


@pytest.fixture
def start_broker(tmp_path):
    """Start a `Broker` with these properties, for this test alone to harm."""
    from tests.support.broker import Broker

    with ExitStack() as started:
        yield lambda properties: started.enter_context(
            Broker(tempfile.mkdtemp(prefix="kafka-", dir=tmp_path), properties=properties)
        )


@pytest.fixture
def cluster_of_three(tmp_path):
    """A replicated `Cluster`, for this test alone to harm."""
    from tests.support.cluster import Cluster

    with Cluster(tmp_path) as cluster:
        yield cluster


@pytest.fixture
def system(broker, tmp_path):
    """A `System` on the shared broker. Its workers' logs are shown if the test fails."""
    from tests.support.system import System

    with System(broker, tmp_path) as system:
        yield system


@pytest.fixture
def secure_system(secure_broker, tmp_path):
    """A `System` on the secure broker. It has every right, until it is given a login."""
    from tests.support.system import System

    with System(secure_broker.bootstrap, tmp_path) as system:
        yield system


@pytest.fixture(scope="session")
def browser():
    from playwright.sync_api import expect, sync_playwright

    # The shell is Chromium without its windows, which take two fifths of its CPU.
    if not (chromium := shutil.which("chromium-headless-shell") or shutil.which("chromium")):
        pytest.skip("chromium is not on PATH: install Debian's chromium-headless-shell")
    expect.set_options(timeout=30_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=["--no-proxy-server"])


@pytest.fixture(scope="session")
def shared_data():
    if not SHARED_DATA.is_dir():
        pytest.skip("the reference data is not at ../shared/data")
    return SHARED_DATA


def pytest_configure(config):
    # glibc keeps twice the largest block that it has freed. Else each matrix pages in anew.
    bytes(30 << 20)
    if hasattr(config, "workerinput"):
        config.stash[BROKER_FOLDER] = Path(config.workerinput["broker_folder"])
    else:
        config.stash[BROKER_FOLDER] = Path(tempfile.mkdtemp(prefix="kafka-"))


def pytest_configure_node(node):
    node.workerinput["broker_folder"] = str(node.config.stash[BROKER_FOLDER])


def pytest_unconfigure(config):
    from tests.support.shared_brokers import end_shared_brokers

    if not hasattr(config, "workerinput"):
        end_shared_brokers(config.stash[BROKER_FOLDER])


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """What the tests import lives to the end, so the garbage collector need never search it."""
    gc.disable()
    try:
        return (yield)
    finally:
        gc.freeze()
        gc.set_threshold(20_000)
        gc.enable()


@pytest.hookimpl(tryfirst=True)  # Before `-m` selects by marker.
def pytest_collection_modifyitems(items):
    for item in items:
        for need in needs_of(item):
            item.add_marker(need)
    put_waiting_first(items)


def pytest_xdist_make_scheduler(config, log):
    return ByFile(config, log) if config.getoption("dist") == "load" else None


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    if report.failed:
        for fixture in getattr(item, "funcargs", {}).values():
            if hasattr(fixture, "start_worker"):
                report.sections.append(("Worker logs", fixture.logs()))
    return forbid_skip(report)


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return forbid_skip((yield))


def forbid_skip(report):
    if report.skipped and os.environ.get("TEST_FORBID_SKIPS"):
        report.outcome = "failed"
        report.longrepr = f"TEST_FORBID_SKIPS is set, and this skipped: {report.longrepr}"
    return report
