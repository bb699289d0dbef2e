"""What the tuner needs to keep a calibration fitted: what to learn from, and what it gained."""
