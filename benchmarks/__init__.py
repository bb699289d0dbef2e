"""Speed and memory, measured on real Apache Kafka. README.md here has the method."""
