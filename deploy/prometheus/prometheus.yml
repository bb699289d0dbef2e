# For compose.yaml. All workers of one installation must share a job: rules and dashboard sum by it.
global:
  scrape_interval: 5s
  evaluation_interval: 15s
rule_files: [rules.yaml]
scrape_configs:
  - job_name: taxoroute
    static_configs:
      - targets: ["worker:9464", "console:9465"]
