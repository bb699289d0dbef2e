"""Whether routing is healthy and the budget holds, for all workers together. Start at `overview`.

`backlog` has `ledger_index` count the ledger's records into `totals`, as the scorer would.
`figures` and `charts` turn those into what a page shows. `watch` and `letters` ask Kafka about the
workers, and `health` puts that into words.
"""
