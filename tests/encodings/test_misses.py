"""A flood of unknown ids costs the registry few questions, and the router little time."""

import random
from uuid import UUID

import pytest

from taxoroute.registry.misses import BURST, PER_SECOND, LookUpAdvice, Misses

CHANCE = random.Random(0)


class Asker:
    """Asks as advised, on a clock that moves only while it waits."""

    def __init__(self, registered):
        self.now, self.asked, self.registered, self.known = 0, 0, registered, set()
        self.misses = Misses(lambda: self.now, self.wait)

    def wait(self, seconds):
        self.now += seconds

    def finds(self, schema):
        if schema not in self.known and self.misses.advise(schema, self.known) is LookUpAdvice.ASK:
            self.misses.await_turn()
            self.asked += 1
            if schema in self.registered:
                self.known.add(schema)
            else:
                self.misses.note(schema)
        return schema in self.known


@pytest.mark.parametrize(
    "flood",
    [
        range(1000, 3000),
        range(3000, 1000, -1),
        [CHANCE.randrange(1000, 2**31) for _ in range(2000)],
        [UUID(int=CHANCE.getrandbits(128)) for _ in range(2000)],
        [*range(1000, 1500)] * 4,
        [1000] * 2000,
    ],
    ids=["rising", "falling", "random", "guids", "repeated", "one"],
)
def test_a_flood_is_paced_and_a_new_schema_is_still_found(flood):
    asker = Asker({7, 8})
    assert asker.finds(7)
    assert not any(map(asker.finds, flood))
    assert asker.asked <= 1 + 2 * (BURST + PER_SECOND * asker.now)
    assert asker.now < 10
    assert asker.finds(8)


def test_in_a_flood_any_other_schema_is_found_with_its_second_record():
    asker = Asker({guid := UUID(int=1)})
    assert not any(map(asker.finds, range(1000, 1100)))
    assert [asker.finds(guid), asker.finds(guid)] == [False, True]


def test_a_schema_that_is_registered_after_a_miss_is_found_soon():
    asker = Asker(set())
    assert not asker.finds(7)
    asker.registered.add(7)
    asker.wait(5)
    assert asker.finds(7)
