"""Whether routing is healthy and the budget holds, for all workers together. Start at `board`.

`backlog` reads the ledger into `indexing`, which counts by the scorer's own code into `totals`.
`figures` and `charts` turn those into what a page shows. `watch` and `letters` ask Kafka about the
workers, and `health` puts that into words.
"""
