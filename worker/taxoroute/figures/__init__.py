"""What the ledger adds up to: for the scorer, the console and the commands alike."""
