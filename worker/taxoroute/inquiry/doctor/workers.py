"""Whether workers are running, and where the router stands in its inputs."""

from taxoroute.inquiry.doctor.findings import Finding, Findings, Level
from taxoroute.kafka.brokers import Brokers
from taxoroute.kafka.cluster import Cluster, Topic
from taxoroute.prose import counted
from taxoroute.router.bookmarks import Stop
from taxoroute.router.offsets import (
    asking_for_reset,
    former_inputs,
    stopping_points,
    unknown_stops,
    unread_offsets,
)


def check_workers(cluster: Cluster, brokers: Brokers) -> Findings:
    settings = cluster.settings
    routers, scorers = brokers.group(settings.router_group), brokers.group(settings.scorer_group)
    for role, group in (("router", routers), ("scorer", scorers)):
        if not group.joinable:
            yield Finding(Level.SKIPPED, f"this user may not look at the {role}s' group")
        elif group.members:
            yield Finding(Level.OK, f"{counted(group.members, role)} running")
        else:
            yield Finding(Level.WARNING, f"no {role} is running", "start one with `taxoroute run`")
    if routers.joinable:
        yield from _check_positions(cluster)


def _check_positions(cluster: Cluster) -> Findings:
    settings = cluster.settings
    readable = [topic for topic in map(cluster.topic, settings.router_topics) if topic.readable]
    points = stopping_points(cluster, readable)
    if unknown := unknown_stops(cluster, points):
        yield Finding(Level.PROBLEM, asking_for_reset(cluster, unknown))
        return
    outputs = [topic for topic in readable if topic.name in settings.outputs_topics]
    for topic in outputs:
        yield from _check_position(cluster, topic, points.get(topic), any(map(points.get, outputs)))
    for name, unread in former_inputs(cluster).items():
        text = f"{name} is no longer an input, and has {counted(unread, 'offset')} unread"
        remedy = "if they are wanted, name it again in --outputs-topic or --labels-topic"
        yield Finding(Level.WARNING, text, remedy)


def _check_position(
    cluster: Cluster, outputs: Topic, point: Stop | None, any_begun: bool
) -> Findings:
    committed = point.offsets if point else {}
    firsts, unread = (
        cluster.offsets(outputs, "earliest"),
        unread_offsets(cluster, outputs, committed),
    )
    if lost := sum(max(0, firsts[each] - offset) for each, offset in committed.items()):
        text = f"{counted(lost, 'offset')} of {outputs.name} were deleted before a router read them"
        yield Finding(Level.PROBLEM, text, "send those outputs again, and raise the retention")
    if point and point.replaced and not committed:
        text = f"{outputs.name} was created again, and lost all that it held unread"
        yield Finding(Level.PROBLEM, text, "send those outputs again")
    if point:
        yield Finding(Level.OK, f"the router is {counted(unread, 'offset')} behind {outputs.name}")
    elif unread:
        text = f"{outputs.name} holds a backlog of {unread:,}, and a new router will not guess"
        remedy = "say where to begin: `run --start earliest|latest|TIME`"
        # A new group refuses to start. One that has other topics goes on without this one.
        yield Finding(Level.PROBLEM if any_begun else Level.WARNING, text, remedy)
