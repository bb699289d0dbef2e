"""Under `hold`: whether a tuner runs, may publish, and gets enough labels."""

from taxoroute.inquiry.doctor.audit import check_audit
from taxoroute.inquiry.doctor.findings import Finding, Findings, Level
from taxoroute.kafka.brokers import Brokers
from taxoroute.kafka.cluster import Cluster
from taxoroute.kafka.config_topic import read_history
from taxoroute.policy import Policy
from taxoroute.prose import counted


def check_holding(cluster: Cluster, brokers: Brokers, policy: Policy) -> Findings:
    readable = cluster.topic(cluster.settings.config_topic).readable
    ruling = read_history(cluster).ruling if readable else None
    in_force = ruling.policy if ruling else None
    yield from _check_tuners(cluster, brokers, awake=bool(in_force and in_force.held_series))
    yield from check_audit(cluster, policy, in_force)


def _check_tuners(cluster: Cluster, brokers: Brokers, *, awake: bool) -> Findings:
    """A tuner joins its group only under `hold`, and only if it may publish."""
    group = brokers.group(cluster.settings.tuner_group)
    if not awake:
        yield Finding(Level.SKIPPED, "tuners cannot be seen until a policy in force says `hold`")
    elif not group.joinable:
        yield Finding(Level.SKIPPED, "this user may not look at the tuners' group")
    elif group.members:
        yield Finding(Level.OK, f"{counted(group.members, 'tuner')} running")
    else:
        yield Finding(
            Level.WARNING,
            "no tuner is running, or none has its rights, so the budget is not held",
            "start one with `taxoroute run --role tuner`, or set `tuner.enabled` in the chart. "
            "One that runs says on its status page what it lacks",
        )

    config = cluster.topic(cluster.settings.config_topic)
    denied = f"this user may not write {config.name}"
    if config.writable:
        yield Finding(Level.OK, f"may write {config.name}, as a tuner must")
    elif awake and group.members:
        yield Finding(Level.SKIPPED, f"{denied}, which is right if the tuner has its own login")
    elif config.exists or config.hidden:
        remedy = "grant Write on that topic to the tuner's login. Routers and scorers need none"
        yield Finding(Level.WARNING, f"{denied}, so a tuner with this login cannot act", remedy)
