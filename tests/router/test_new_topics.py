"""The partitions and settings that new topics get."""

from collections import Counter

import pytest

from taxoroute.kafka.topics import planned_topics
from taxoroute.policy import Policy
from taxoroute.settings import Settings


def departments(count):
    children = [f"d{number}" for number in range(count)]
    return {"taxonomy": {"root": "IT", "edges": {"IT": children}}, "thresholds": 0.5}


@pytest.mark.parametrize(("count", "each"), [(2, 6), (20, 6), (21, 5), (60, 2), (200, 1)])
def test_many_department_topics_get_fewer_partitions_each(count, each):
    planned = planned_topics(Settings(), Policy(departments(count)))
    assert [spec.partitions for spec in planned if ".dept." in spec.name] == [each] * count
    assert Counter(spec.partitions for spec in planned if ".dept." not in spec.name) == {1: 1, 6: 7}


@pytest.mark.parametrize("command", [("topics", "create", "--policy"), ("policy", "publish")])
@pytest.mark.parametrize(("flags", "each"), [((), 5), (("--partitions", 6), 6)])
def test_a_chosen_count_wins_over_the_number_of_departments(system, command, flags, each):
    system.cli(*command, system.policy_file(departments(21)), *flags)
    created = system.topics()
    assert [count for name, count in created.items() if ".dept." in name] == [each] * 21
    assert created[system.topic("triage")] == created[system.topic("ledger")] == 6
