"""The console's series. It serves them without a login, so none names a ticket or a department."""

from taxoroute.metrics.series import Series

CURRENT = Series(
    "taxoroute_console_current",
    "gauge",
    "1 while the console's queues are whole and up to date. The others appear once they are whole.",
)
OPEN = Series(
    "taxoroute_console_open",
    "gauge",
    "The open messages in triage, and the open tickets in audit.",
    ("queue",),
)
OLDEST = Series(
    "taxoroute_console_oldest_open_seconds",
    "gauge",
    "How long the oldest open message in triage has waited; 0 if there is none.",
)
WAIT = Series(
    "taxoroute_console_wait_seconds",
    "gauge",
    "The wait in triage of the messages that are open or were settled within a day; 0 if none.",
    ("percentile",),
)
KEEPING = Series(
    "taxoroute_console_keeping",
    "gauge",
    "1 while Kafka keeps a copy of every open message in triage, whatever that topic's retention.",
)
