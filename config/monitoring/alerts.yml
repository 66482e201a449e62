groups:
  - name: metergate
    rules:
      - alert: MetergateReplicaDown
        expr: up{job="metergate"} == 0
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} does not respond on its admin port"

      - alert: MetergateDatabaseDown
        expr: metergate_store_up{store="database"} == 0
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} cannot reach the database, so it refuses routes with a cost"

      - alert: MetergateRedisDown
        expr: metergate_store_up{store="redis"} == 0
        for: 1m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} cannot reach Redis, so `redis.on_failure` applies"

      - alert: MetergateBackendFailing
        expr: |
          sum by (route) (rate(metergate_requests_total{outcome=~"forwarded|upstream_error|upstream_timeout", status="5xx"}[5m]))
            / sum by (route) (rate(metergate_requests_total{outcome=~"forwarded|upstream_error|upstream_timeout"}[5m]))
            > 0.05
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: "The backend fails {{ $value | humanizePercentage }} of requests on route {{ $labels.route }}"

      - alert: MetergateNodeOut
        expr: min by (upstream, url) (metergate_upstream_up) == 0
        for: 2m
        labels: { severity: warning }
        annotations:
          summary: "The node {{ $labels.url }} of upstream {{ $labels.upstream }} is out of service"

      - alert: MetergateUpstreamOut
        expr: max by (instance, upstream) (metergate_upstream_up and metergate_upstream_draining == 0) == 0
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} has every node of upstream {{ $labels.upstream }} out of service"

      - alert: MetergateJobsUnfinished
        expr: |
          sum by (kind) (increase(metergate_jobs_ended_total{result=~"deadline|forgotten"}[30m]))
            / sum by (kind) (increase(metergate_jobs_ended_total[30m]))
            > 0.1
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "{{ $value | humanizePercentage }} of {{ $labels.kind }} jobs reach their deadline or are forgotten by their node"

      - alert: MetergateAtCapacity
        expr: sum(rate(metergate_requests_total{outcome="busy"}[5m])) / sum(rate(metergate_requests_total[5m])) > 0.01
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "{{ $value | humanizePercentage }} of requests are refused as busy"

      - alert: MetergateSlow
        expr: histogram_quantile(0.99, sum by (instance, le) (rate(metergate_overhead_seconds_bucket[5m]))) > 0.1
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} adds {{ $value | humanizeDuration }} to its slowest 1% of requests"

      - alert: MetergateCertificateExpiring
        expr: (metergate_tls_certificate_expiry_timestamp_seconds > 0) - time() < 7 * 86400
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "The TLS certificate of {{ $labels.instance }} expires within 7 days, or has expired"

      - alert: MetergateResponsesUncounted
        expr: sum by (route) (increase(metergate_uncounted_responses_total[15m])) > 0
        labels: { severity: warning }
        annotations:
          summary: "Responses on route {{ $labels.route }} lack its `count` field, so each costs only one unit"

      - alert: MetergateWebhooksFailing
        expr: sum(increase(metergate_webhook_attempts_total{owner="operator", result!="delivered"}[15m])) > 2 or sum(increase(metergate_webhook_attempts_total{owner="operator", result="failed"}[15m])) > 0
        labels: { severity: warning }
        annotations:
          summary: "Webhooks do not reach your own endpoints; the log says why"

      - alert: MetergateReloadFailed
        expr: increase(metergate_config_reloads_total{result="error"}[15m]) > 0
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} refused a changed configuration; its log gives the line"

      - alert: MetergateEventLogDropping
        expr: increase(metergate_event_log_dropped_total[5m]) > 0
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} drops events, because its standard error is read too slowly"

      - alert: MetergateAccessLogDropping
        expr: increase(metergate_access_log_dropped_total[5m]) > 0
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} drops access lines, because its standard output is read too slowly"
