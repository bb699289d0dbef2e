"""What became of one ticket: its `account`, and what only Kafka can add to that."""
