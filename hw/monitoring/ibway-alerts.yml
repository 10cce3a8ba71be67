# Prometheus alert rules for ibwayd. Name this file under rule_files in prometheus.yml.
groups:
  - name: ibway
    rules:
      - alert: IbwayDown
        expr: ibway_up == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: ibwayd is not running, or does not answer. See its log.

      - alert: IbwayMetricsStale
        expr: time() - node_textfile_mtime_seconds{file=~"(.*/)?ibway.prom"} > 300
        labels: {severity: warning}
        annotations:
          summary: The metrics are old, so the other alerts cannot fire. See ibway-metrics.timer.

      - alert: IbwayNoActivePort
        expr: ibway_up == 1 unless ignoring (device, port) ibway_port_active == 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No port is active, so every lookup fails.

      # A port that has not been active for a day probably has no cable.
      - alert: IbwayPortDown
        expr: ibway_port_active == 0 and max_over_time(ibway_port_active[1d]) == 1
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: A port has gone down.

      - alert: IbwaySaSilent
        expr: ibway_sa_silent == 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: The SA does not answer. Check the subnet manager.

      - alert: IbwayGroupNotJoined
        expr: ibway_group_joined == 0 and ignoring (pkey) ibway_port_active == 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: The multicast group is not joined, so names cannot be found or answered.

      - alert: IbwayLookupsFailing
        expr: >
          sum without (result) (rate(ibway_lookup_duration_seconds_count{result="failed"}[10m]))
          / sum without (result) (rate(ibway_lookup_duration_seconds_count[10m])) > 0.2
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Over a fifth of lookups fail. ibwayctl status gives the causes.

      - alert: IbwayClientsRefused
        expr: increase(ibway_clients_refused_total[10m]) > 0
        labels: {severity: critical}
        annotations:
          summary: Clients were turned away at a limit, and their jobs may have died.

      - alert: IbwayReloadFailed
        expr: increase(ibway_failed_reloads_total[1h]) > 0
        labels: {severity: warning}
        annotations:
          summary: A file is bad, and a restart would fail on it. Run ibwayd --check.
