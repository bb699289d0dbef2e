"""Changing a policy by edits, such as renaming a node or setting a budget.

A `PolicyEditor` makes the edits of `kinds` one by one, and an `EditedPolicy` writes the result as a
document. `rebase` takes edits over to a policy that someone else has changed meanwhile.
"""
