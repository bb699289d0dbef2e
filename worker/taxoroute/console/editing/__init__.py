"""Each person's draft of the policy, as the journal keeps it, and publishing it."""
