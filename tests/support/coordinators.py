"""Finds coordinators, and reads and deletes groups, by bare requests.

The admin client can crash on meeting a coordinator in flux.
"""

import struct
from contextlib import suppress

from tests.support import wire
from tests.support.waiting import wait_for

GROUP, TRANSACTION = 0, 1


def find_coordinator(bootstrap, key, kind=GROUP):
    """The (host, port) that the first broker to answer names, or None during an election."""
    for broker in map(wire.address_of, bootstrap.split(",")):
        with suppress(OSError, EOFError):
            answer = wire.ask(broker, wire.FIND_COORDINATOR, 1, wire.packed(key) + bytes([kind]))
            _, error = wire.read(answer, "ih")
            wire.text(answer)  # The error's words.
            wire.read(answer, "i")  # The node's id.
            return None if error else (wire.text(answer), *wire.read(answer, "i"))
    return None


def delete_group(bootstrap, group, timeout=90):
    """Make Kafka forget a group's offsets, as seven idle days do, once its members have gone."""

    def deleted():
        with suppress(OSError, EOFError):
            if coordinator := find_coordinator(bootstrap, group):
                groups = struct.pack(">i", 1) + wire.packed(group)
                answer = wire.ask(coordinator, wire.DELETE_GROUPS, 1, groups)
                return answer.read().endswith(wire.packed(group) + struct.pack(">h", 0))
        return False

    wait_for(deleted, f"the group {group} to exist, be empty and be deleted", timeout=timeout)


def group_offsets(bootstrap, group):
    """By (topic, partition). It has none while the coordinator is away, and does not wait."""
    offsets = {}
    with suppress(OSError, EOFError):
        if coordinator := find_coordinator(bootstrap, group):
            every_topic = struct.pack(">i", -1)
            answer = wire.ask(coordinator, wire.OFFSET_FETCH, 2, wire.packed(group) + every_topic)
            for _ in range(*wire.read(answer, "i")):
                topic = wire.text(answer)
                for _ in range(*wire.read(answer, "i")):
                    partition, offsets[topic, partition] = wire.read(answer, "iq")
                    wire.text(answer)  # The offset's metadata.
                    wire.read(answer, "h")  # After an error, the offset is -1.
    return offsets
