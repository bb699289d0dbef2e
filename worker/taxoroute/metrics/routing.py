"""The series of the router, the policy and the process."""

from prometheus_client import CollectorRegistry

from taxoroute.metrics.series import Series

DECISIONS = Series(
    "taxoroute_decisions_total",
    "counter",
    "Decisions committed by this worker, shadow ones included.",
    ("model", "department", "depth"),
)
DEAD_LETTERS = Series(
    "taxoroute_dead_letters_total",
    "counter",
    "Input records that became dead letters, or would have but for a shadow policy.",
    ("reason",),
)
MOSTLY_DEAD_LETTERS = Series(
    "taxoroute_mostly_dead_letters",
    "gauge",
    "1 while at least half of the routers' newest outputs were dead letters.",
)
OUTPUTS_SKIPPED = Series(
    "taxoroute_outputs_skipped_total",
    "counter",
    "Records on the outputs topic that the policy's input mapping passes over.",
)
LABELS_READ = Series("taxoroute_labels_read_total", "counter", "Labels written to the ledger.")
LABELS_SKIPPED = Series(
    "taxoroute_labels_skipped_total",
    "counter",
    "Records on the labels topic that the policy passes over, such as tombstones.",
)
REASSIGNMENTS = Series(
    "taxoroute_reassignments_total",
    "counter",
    "Reassignments delivered, by the department that they went to.",
    ("department",),
)
REASSIGNMENTS_READABLE = Series(
    "taxoroute_reassignments_readable",
    "gauge",
    "1 while the reassignments topic exists and may be read.",
    ("topic",),
)
AUDIT_COPIES = Series(
    "taxoroute_audit_copies_total",
    "counter",
    "Copies for the audit topic, by result: written, topic_unavailable or too_large.",
    ("result",),
)
UNKNOWN_CLASSES = Series(
    "taxoroute_unknown_classes_total",
    "counter",
    "Scores for classes that the taxonomy lacks.",
    ("model",),
)
UNPLACED_PROBABILITY = Series(
    "taxoroute_unplaced_probability_total",
    "counter",
    "Probability mass that reached no node.",
    ("model",),
)
ROUTING_LATENCY = Series(
    "taxoroute_routing_latency_seconds",
    "histogram",
    "Time from an output's timestamp to the commit of its decision.",
    buckets=(0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 15, 60, 300, 3600),
)
CONSUMER_LAG = Series(
    "taxoroute_consumer_lag",
    "gauge",
    "Offsets not yet read, in each partition that this worker owns.",
    ("stage", "topic", "partition"),
)
TRANSACTIONS = Series(
    "taxoroute_transactions_total",
    "counter",
    "The router's transactions, by result: committed or aborted.",
    ("result",),
)
LAST_COMMIT = Series(
    "taxoroute_last_commit_timestamp_seconds",
    "gauge",
    "When the router last committed a transaction; 0 before the first.",
)
INPUT_LOST = Series(
    "taxoroute_input_lost_total",
    "counter",
    "Input offsets that Kafka deleted unread. A topic that was created again counts as one.",
    ("topic",),
)
DESTINATION_AVAILABLE = Series(
    "taxoroute_destination_available",
    "gauge",
    "1 while a topic that routing needs exists and may be written.",
    ("topic",),
)
POLICY_INFO = Series("taxoroute_policy_info", "gauge", "1 for the policy in force.", ("policy",))
POLICY_REJECTIONS = Series(
    "taxoroute_policy_rejections_total", "counter", "Records on the config topic that were refused."
)
POLICY_REFUSED = Series(
    "taxoroute_policy_refused", "gauge", "1 while the newest policy is a refused one."
)
SHADOW = Series("taxoroute_shadow", "gauge", "1 while a shadow policy rules: nothing is routed.")
HOLD = Series("taxoroute_hold", "gauge", "1 while the policy in force asks for a tuner.")
STAGE_READY = Series("taxoroute_stage_ready", "gauge", "1 while a stage is ready.", ("stage",))
BUILD_INFO = Series("taxoroute_build_info", "gauge", "1 for this release.", ("version",))


class PolicyMetrics:
    def __init__(self, registry: CollectorRegistry) -> None:
        self._info = POLICY_INFO.gauge(registry)
        self._shadow = SHADOW.gauge(registry)
        self._hold = HOLD.gauge(registry)
        self.refused = POLICY_REFUSED.gauge(registry)
        self.rejections = POLICY_REJECTIONS.counter(registry)

    def show_policy(self, policy_id: str, *, shadow: bool, hold: bool) -> None:
        self._hold.set(hold)
        self._shadow.set(shadow)
        self._info.clear()
        self._info.labels(policy_id).set(1)
