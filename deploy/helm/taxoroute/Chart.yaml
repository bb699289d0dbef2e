apiVersion: v2
name: taxoroute
description: Routes a classifier's outputs on Kafka to the deepest taxonomy node that is safe to act on.
type: application
version: 0.2.0
appVersion: 0.2.0
kubeVersion: ">=1.27.0-0"
