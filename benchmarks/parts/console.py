"""The console with 100,000 open tickets and over 1,000 nodes, under ten reviewers at once.

A real worker routes the tickets first, and delivers the reviewers' moves meanwhile.
"""

import json
import random
import shutil
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from itertools import islice

import numpy as np
import orjson

from benchmarks.process import Process
from benchmarks.reviewers import IN_EVERY_TICKET, LOADING, Reviewer, Searcher
from benchmarks.workloads import LABELLED_EVERY, id_of, top_five
from taxoroute.console.review.batches import MOST_IN_BATCH
from taxoroute.demo.help_desk import tickets
from taxoroute.demo.wording import text_of
from tests.support.offsets import wait_until_routed
from tests.support.team import Team

OPEN_TICKETS, REVIEWERS, TICKETS_EACH = 100_000, 10, 60
PAUSES = {"paused": 0.5, "unpaused": 0}
"""Seconds before each request, on average."""
BESIDE_A_BATCH = 3
"""How many tickets each reviewer settles while a batch is sent."""
REPORTS = 10
MOST_ROUNDS = 3
AUDIT_RATE = 0.1


def measure(bench):
    plan, rounds = bench.plan, min(bench.plan.rounds, MOST_ROUNDS)
    workload = replace(top_five(), policy=top_five().policy | {"audit_rate": AUDIT_RATE})
    each, batch = max(plan.count(TICKETS_EACH), 1), max(plan.count(MOST_IN_BATCH), 2)
    outages = [f"outage{number}" for number in range(rounds) for _ in range(batch)]
    reviews = rounds * REVIEWERS * (2 * len(PAUSES) * each + BESIDE_A_BATCH)
    in_triage = plan.count(OPEN_TICKETS) + reviews + len(outages)
    with (
        bench.job(workload) as job,
        bench.contenders.running("worker", job) as worker,
        Team(job.folder) as team,
    ):
        sent = _send(job, in_triage, outages)
        wait_until_routed(job, timeout=600)
        worker.wait_for(lambda: worker.has_counted(*sent), interval=0.5)
        nodes = list(workload.paths)[1:]
        department = workload.paths[nodes[0]][1]
        console = team.console(job, f"{{all: publisher, one: [{department}]}}", wait=False)
        sign_in = partial(team.visitor, console)
        process, _ = _load(console, sign_in, in_triage)
        reviewers = [Reviewer(sign_in, n, nodes) for n in range(REVIEWERS)]
        searchers = [Searcher(sign_in, n, nodes) for n in range(REVIEWERS)]

        def record(case, figures):
            bench.results.add(case, "worker", figures | {"peak_mb": process.peak_megabytes()})

        for number in range(rounds):
            for case, pause in PAUSES.items():
                record(f"console-{case}", _review(reviewers, each, pause * plan.scale))
                record(f"console-search-{case}", _review(searchers, each, pause * plan.scale))
            with ThreadPoolExecutor(1) as pool:
                others = pool.submit(
                    _review, reviewers, BESIDE_A_BATCH, PAUSES["paused"] * plan.scale
                )
                count, seconds = searchers[0].send_together(f"outage{number}")
                others.result()
            assert count == batch, "the batch was not whole"
            record("console-batch", {"batch_seconds": seconds})
            record("console-report", _report(sign_in("reader", "all"), max(plan.count(REPORTS), 1)))

        people = reviewers + searchers
        moved = sorted((*move, who.name) for who in people for move in who.moved)
        wait_until_routed(job)
        assert len({id_ for id_, *_ in moved}) == len(moved) > 0, "a ticket was settled twice"
        assert _delivered(job) == moved, "the departments did not get each settled ticket once"
        for _ in range(rounds):
            console.kill()
            shutil.rmtree(console.state_dir)
            _, figures = _load(console.start(), sign_in, in_triage - len(moved))
            bench.results.add("console-rebuild", "worker", figures)


def _send(job, in_triage, outages):
    """Outputs with the demo's texts, until this many stay in triage. Counts outputs and labels.

    The last in triage each get one of `outages`, where no reviewer reaches them.
    """
    workload, producer, chance = job.workload, job.producer(), random.Random(0)
    texts = [orjson.dumps(text_of(each, chance))[:-1] for each in islice(tickets(0), 997)]
    number = 0
    while in_triage:
        via = " ".join([IN_EVERY_TICKET, *outages[in_triage - 1 : in_triage]]).encode()
        value = b'%b,"via":"%b",%b' % (texts[number % len(texts)], via, workload.output(number)[1:])
        producer.produce(job.topic("model-outputs"), value, id_of(number))
        if number % LABELLED_EVERY == 0:
            producer.produce(job.topic("labels"), workload.label(number), id_of(number))
        if len(producer) > 50_000:
            producer.flush()
        in_triage -= len(workload.expected_path(number)) == 1
        number += 1
    producer.flush()
    return number, len(range(0, number, LABELLED_EVERY))


def _load(console, sign_in, open_tickets):
    """Wait until a console that has just been launched has whole pages."""
    process, began = Process(console.process, console.log_file), time.monotonic()
    process.wait_for(console.ready, timeout=600)
    figures, visitor = {"queues_seconds": time.monotonic() - began}, sign_in("first", "all")
    assert visitor.open_tickets()["triage"] == open_tickets
    process.wait_for(lambda: LOADING not in visitor.get("/").text, interval=0.25, timeout=600)
    figures["overview_seconds"] = time.monotonic() - began
    search = partial(visitor.get, "/tickets", q="absent")
    process.wait_for(lambda: "A search misses" not in search().text, interval=0.25, timeout=600)
    figures["searchable_seconds"] = time.monotonic() - began
    return process, figures | {"peak_mb": process.peak_megabytes()}


def _review(reviewers, tickets_each, pause):
    began = time.monotonic()
    with ThreadPoolExecutor(len(reviewers)) as pool:
        list(pool.map(lambda reviewer: reviewer.work(tickets_each, pause), reviewers))
    rate = len(reviewers) * tickets_each / (time.monotonic() - began)
    return {"reviews_per_second": rate} | {
        f"{kind}_p95_ms": 1000 * np.percentile([s for r in reviewers for s in r.seconds[kind]], 95)
        for kind in ("review", *reviewers[0].PAGES)
    }


def _report(visitor, times):
    seconds = []
    for path in ("/report", "/report.csv") * times:
        began = time.perf_counter()
        answer = visitor.get(path)
        seconds.append(time.perf_counter() - began)
        assert answer.status_code == 200, answer.text[-2000:]
        assert LOADING not in answer.text, f"{path} was not whole"
    return {"report_p95_ms": 1000 * np.percentile(seconds, 95)}


def _delivered(job):
    values = (record.value() for record in job.scan(*job.destinations()))
    moves = (json.loads(value) for value in values if b'"reassigned"' in value)
    return sorted((each["id"], each["node"], each["reassigned"]["by"]) for each in moves)
