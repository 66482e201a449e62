apiVersion: 1
providers:
  - name: metergate
    type: file
    options: { path: /etc/grafana/provisioning/dashboards }
