"""What the ledger adds up to: for the scorer, the console and the commands alike.

`running_join` joins ledger records, and `contributions` says what each id adds to the totals, under
the `keys` and in the `windows`. `summary` and `counts` add those up. `budgets` gives the verdict.
"""
