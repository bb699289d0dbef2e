"""What the broker says of a system's progress: offsets, open transactions and group members."""

from contextlib import suppress

from confluent_kafka import ConsumerGroupState, IsolationLevel, KafkaException, TopicPartition
from confluent_kafka.admin import OffsetSpec

from taxoroute.kafka.coordinator import once_elected

INPUTS = ("model-outputs", "labels")


def ends(system, *names, isolation=IsolationLevel.READ_UNCOMMITTED):
    """The end offset of each (topic, partition)."""
    counts = system.topics()
    places = [(topic, p) for topic in map(system.topic, names) for p in range(counts[topic])]
    return _ends_of(system, places, isolation)


def _ends_of(system, places, isolation):
    wanted = {TopicPartition(*place): OffsetSpec.latest() for place in places}
    answers = system.admin.list_offsets(wanted, isolation_level=isolation, request_timeout=10)
    return {(p.topic, p.partition): answer.result().offset for p, answer in answers.items()}


def _existing(system, name):
    return [name] if system.topic(name) in system.topics() else []


def committed(system, places=None):
    """The router group's offset for each of these (topic, partition) that has one."""
    if places is None:
        places = [(t, p) for t, count in system.topics().items() for p in range(count)]
    wanted = [TopicPartition(*place) for place in places]
    found = once_elected(lambda: system.router_offsets.committed(wanted, timeout=30))
    return {(p.topic, p.partition): p.offset for p in found if p.offset >= 0}


def has_routed(system, input_ends):
    """Whether the inputs are routed up to these offsets, and `read_committed` readers see it."""
    try:
        offsets = committed(system, input_ends)
        if any(offsets.get(place, 0) < end for place, end in input_ends.items()):
            return False
        written = ends(system, *system.destinations(), "dead-letters", "ledger")
        written |= ends(system, *_existing(system, "audit"))
        # A transaction that began before `written` was taken may be a dead worker's, and hide
        # what follows it. A live worker's is over within moments.
        for _ in range(5):
            stable = _ends_of(system, written, IsolationLevel.READ_COMMITTED)
            if all(stable[place] >= end for place, end in written.items()):
                return True
    except KafkaException:
        pass  # a broker is still coming back
    return False


def wait_until_routed(system, timeout=90):
    """Wait until all that is on the input topics now has been routed."""

    def present_ends():
        with suppress(KafkaException):  # A new topic is listed before its leader has taken it.
            return ends(system, *INPUTS, *_existing(system, "reassignments"))

    input_ends = system.wait_for(present_ends, "the inputs' leaders", timeout=timeout)
    system.wait_for(
        lambda: has_routed(system, input_ends), "the inputs routed", timeout=timeout, interval=0.25
    )


def assignments(system, stage, name):
    """How many of a topic's partitions each member holds, or None while the group rebalances."""
    group = f"{system.app_id}.{stage}"
    describe = system.admin.describe_consumer_groups
    description = once_elected(lambda: describe([group])[group].result())
    if description.state not in (ConsumerGroupState.STABLE, ConsumerGroupState.EMPTY):
        return None
    return sorted(
        sum(p.topic == system.topic(name) for p in member.assignment.topic_partitions)
        for member in description.members
    )
