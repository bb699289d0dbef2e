"""A router that writes Avro and Protobuf outputs as JSON, with a real registry."""

from benchmarks.layouts import AVRO_MAP, AVRO_VECTOR, PROTOBUF_MAP, PROTOBUF_VECTOR
from benchmarks.parts.routing import turn
from benchmarks.workloads import seven, thousand

# The scores, the outputs of a backlog, and their layout in Avro and in Protobuf.
WORKLOADS = {
    "7": (seven, 400_000, AVRO_MAP, PROTOBUF_MAP),
    "1000": (thousand, 50_000, AVRO_VECTOR, PROTOBUF_VECTOR),
}


def measure(bench):
    cases = {
        f"{encoding}-{leaves}": bench.registered(plain().written_as(layout, backlog=count))
        for leaves, (plain, count, *layouts) in WORKLOADS.items()
        if leaves in bench.plan.workloads
        for encoding, layout in zip(("avro", "protobuf"), layouts, strict=True)
    }
    for number in range(bench.plan.rounds):
        for case, workload in cases.items():
            bench.results.add(case, "worker", turn(bench, "worker", workload, check=number == 0))
