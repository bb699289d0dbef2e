"""The lock files agree with pyproject.toml, and with each other. `make lock` mends them."""

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from tests.support.lowest import CHECKOUT, EXTRAS, PYPROJECT, requirements

DEVELOPMENT = list(map(Requirement, PYPROJECT["dependency-groups"]["dev"]))
LOCKS = {
    "requirements.lock": requirements(),
    "requirements-image.lock": requirements(*set(EXTRAS) - {"parquet", "report"}),
    "requirements-dev.lock": [*requirements(*EXTRAS), *DEVELOPMENT],
}


def pins(lock):
    """A package has several versions where they differ by Python's."""
    lines = map(Requirement, (CHECKOUT / lock).read_text().splitlines())
    return {(pin.name, each.version) for pin in lines for each in pin.specifier}


@pytest.mark.parametrize("lock", LOCKS)
def test_a_lock_meets_every_requirement(lock):
    pinned = pins(lock)
    for wanted in LOCKS[lock]:
        versions = [version for name, version in pinned if name == canonicalize_name(wanted.name)]
        assert versions, f"{lock} lacks {wanted}"
        assert all(map(wanted.specifier.contains, versions)), f"{wanted} is pinned to {versions}"


def test_the_tests_run_with_the_versions_that_are_shipped():
    plain, image, development = map(pins, LOCKS)
    assert plain <= image <= development
