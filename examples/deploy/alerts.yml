# Prometheus rules for tap serve, scraped as the job "tap".
groups:
  - name: tap
    rules:
      - alert: TapServeDown
        expr: up{job="tap"} == 0
        for: 2m
        annotations:
          summary: Nothing restarts or schedules the flows on {{ $labels.instance }}.
      - alert: TapFlowNotWorking
        expr: tap_flow_wanted == 1 and tap_flow_healthy == 0
        for: 5m
        annotations:
          summary: "{{ $labels.flow }} is down, retrying or stalled. Its status has the cause."
      - alert: TapFlowKeepsFailing
        expr: increase(tap_flow_errors_total[30m]) >= 3
        annotations:
          summary: "{{ $labels.flow }} keeps failing. Its logs have the cause."
      - alert: TapFlowFailed
        expr: tap_flow_status{status="error"} == 1
        for: 15m
        annotations:
          summary: "{{ $labels.flow }} has been in error for 15 minutes."
      - alert: TapFlowLagging
        expr: tap_flow_lag_seconds > 60 and tap_flow_loaded == 1
        for: 10m
        annotations:
          summary: "{{ $labels.flow }} is {{ $value | humanizeDuration }} behind its source."
      - alert: TapRowsSetAside
        expr: tap_flow_rows_set_aside > 0
        for: 10m
        annotations:
          summary: "{{ $labels.flow }} has left out {{ $value }} rows. The errors command lists them."
      - alert: TapScheduleOverrun
        expr: increase(tap_flow_skipped_runs_total[1h]) > 0
        annotations:
          summary: A pass of {{ $labels.flow }} takes longer than its schedule allows.
      - alert: TapLogRetained
        expr: tap_flow_retained_log_bytes > 10 * 1024 * 1024 * 1024
        for: 10m
        annotations:
          summary: "{{ $labels.data_source }} keeps {{ $value | humanize1024 }}B of log for {{ $labels.flow }}. Start, reset or delete the flow."
