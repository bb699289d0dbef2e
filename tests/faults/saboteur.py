"""Starts the real worker with a fault planted in its Kafka client, so the product needs no hooks.

    python saboteur.py FAULT[,FAULT…] COMMAND…

A fault is `ACTION:STEP`, which strikes once, at the first such step after a SIGUSR1; or the name
of a safeguard to take out from the start, `no-transactions` or `no-rewind`. With `armed`,
no signal is needed. `await-rebalance` holds a transaction open between batches until one comes.
`small-batches` lets several fit in a transaction's time, on a slow machine too.
"""

import os
import signal
import sys
import threading

import confluent_kafka
from confluent_kafka import KafkaError, KafkaException

# A step is named for what has just happened.
TRANSACTION_STEPS = ("consumed", "begun", "produced", "offsets-sent", "flushed", "committed")
STRUCK = "saboteur: struck"

faults = []
armed = threading.Event()


def sabotaged(*faults):
    """The `program` argument of `System.start_worker`."""
    return sys.executable, __file__, ",".join(faults)


def strike(worker):
    """Arm a sabotaged worker, and wait until its fault has struck."""
    from tests.support.waiting import wait_for

    before = worker.log.count(STRUCK)
    worker.signal_all(signal.SIGUSR1)
    wait_for(lambda: worker.log.count(STRUCK) > before, f"the fault in {worker.name} to strike")


def fail_transaction():
    raise KafkaException(KafkaError(KafkaError._TIMED_OUT, "planted", txn_requires_abort=True))


def crash_thread():
    raise RuntimeError("a planted defect")


ACTIONS = {
    "kill": lambda: os.kill(os.getpid(), signal.SIGKILL),
    "freeze": lambda: signal.pthread_kill(threading.get_ident(), signal.SIGSTOP),
    "abort": fail_transaction,
    "crash": crash_thread,
}


def reached(step):
    if not armed.is_set():
        return
    for name, action in ACTIONS.items():
        if f"{name}:{step}" in faults:
            armed.clear()
            print(STRUCK, name, step, file=sys.stderr, flush=True)
            action()


def holds_outputs(offsets):
    """A batch may be all labels, and losing or doubling those shows in no department's topic."""
    return any(each.topic.endswith(".model-outputs") for each in offsets)


class Consumer(confluent_kafka.Consumer):
    router = None

    def __init__(self, config, **options):
        super().__init__(config, **options)
        self.stage = config["group.id"].rpartition(".")[2]
        self.revoked = False

    def subscribe(self, *arguments, **options):
        if self.stage == "router":
            Consumer.router = self
            on_revoke = options["on_revoke"]

            def noting(*details):
                self.revoked = True
                on_revoke(*details)

            options["on_revoke"] = noting
        super().subscribe(*arguments, **options)

    def consume(self, *arguments, **options):
        records = super().consume(*arguments, **options)
        reached(f"{self.stage}-polled")
        if records and self is Consumer.router:
            reached("consumed")
        if records and self is Consumer.router and Producer.batches:
            Producer.batches += 1
            if "await-rebalance" in faults and not self.revoked:
                print(STRUCK, file=sys.stderr, flush=True)
                while not self.revoked:
                    records += super().consume(1, 0.1)
        return records

    def poll(self, *arguments):
        reached(f"{self.stage}-polled")
        return super().poll(*arguments)

    def seek(self, position):
        if not ("no-rewind" in faults and self is Consumer.router):
            super().seek(position)


class Producer(confluent_kafka.Producer):
    batches = 0  # in the open transaction

    def begin_transaction(self):
        super().begin_transaction()
        Producer.batches = 1
        reached("begun")

    def send_offsets_to_transaction(self, offsets, *arguments):
        super().send_offsets_to_transaction(offsets, *arguments)
        self.offsets = offsets
        reached("offsets-sent")

    def produce(self, *arguments, **options):
        super().produce(*arguments, **options)
        if armed.is_set() and any(fault.endswith(":produced") for fault in faults):
            self.flush(10)  # so that part of the batch is on the broker
            reached("produced")

    def commit_transaction(self, *arguments):
        batches, Producer.batches = Producer.batches, 0
        if armed.is_set() and ("no-rewind" not in faults or holds_outputs(self.offsets)):
            self.flush(10)
            reached("flushed")
            if batches > 1:
                reached("several-flushed")
        super().commit_transaction(*arguments)
        reached("committed")


class ProducerWithoutTransactions(confluent_kafka.Producer):
    """At least once: write the batch, then commit its offsets."""

    def __init__(self, config, **options):
        plain = {key: value for key, value in config.items() if not key.startswith("transaction")}
        super().__init__(plain, **options)

    def init_transactions(self, *_):
        pass

    begin_transaction = abort_transaction = init_transactions

    def send_offsets_to_transaction(self, offsets, *_):
        self.offsets = offsets

    def commit_transaction(self, *_):
        self.flush(10)
        if holds_outputs(self.offsets):
            reached("flushed")
        Consumer.router.commit(offsets=self.offsets, asynchronous=False)


def plant(name, client):
    """Replace one of the client's classes, also where a fork has already imported it."""
    real = getattr(confluent_kafka, name)
    setattr(confluent_kafka, name, client)
    for path, module in sys.modules.items():
        if path.startswith("taxoroute.") and vars(module).get(name) is real:
            setattr(module, name, client)


def main():
    faults.extend(sys.argv.pop(1).split(","))
    signal.signal(signal.SIGUSR1, lambda *_: armed.set())
    if "armed" in faults:
        armed.set()
    plain = "no-transactions" in faults
    plant("Consumer", Consumer)
    plant("Producer", ProducerWithoutTransactions if plain else Producer)

    if "small-batches" in faults:
        from taxoroute.router import batches

        batches._BATCH_RECORDS //= 40

    from taxoroute.cli.main import main as taxoroute

    taxoroute()


if __name__ == "__main__":
    main()
