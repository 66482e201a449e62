global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files: [alerts.yml]

scrape_configs:
  - job_name: metergate
    static_configs:
      - targets: ["gateway-1:9090", "gateway-2:9090"]
