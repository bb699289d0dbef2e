"""What became of one ticket."""
