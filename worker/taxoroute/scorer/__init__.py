"""The scorer joins the ledger's decisions with their labels, and keeps the running totals.

`loop` reads the ledger and hands each record to its `Partition`, which deals with faults. The
partition's `Aggregator` keeps its `Store`: `joining` joins the record with what that holds, and
`counting` says what this changes in the totals. `summary` turns the totals into figures, and
`confusions` finds which classes are mistaken for which. `process` runs all of this beside the
worker, in a process whose other end is `answering`.
"""
