# Alerting rules for the metrics of `phaseline serve` and of the controller. docs/monitoring.md describes the metrics.
groups:
  - name: phaseline
    rules:
      - alert: PhaselineInstanceFailed
        expr: phaseline_instance_state{state="FAILED"} == 1
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "A plan of instance {{ $labels.name }} has failed or was cancelled, and has not been made good."

      - alert: PhaselineInstanceUnhealthy
        expr: phaseline_instance_healthy == 0 and ignoring (state) phaseline_instance_state{state="CONVERGED"} == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Instance {{ $labels.name }} has converged, but its objects are not healthy now."

      # A plan that waits for an approval or a window does not have this series.
      - alert: PhaselinePlanStuck
        expr: time() - phaseline_instance_progress_timestamp_seconds > 1 * 3600
        labels: {severity: warning}
        annotations:
          summary: "No step of instance {{ $labels.name }} has started or ended for {{ $value | humanizeDuration }}."

      # It fits any schedule. Raise the threshold if a backup takes more than an hour.
      - alert: PhaselinePlanOverdue
        expr: time() - phaseline_plan_due_timestamp_seconds > 1 * 3600
        labels: {severity: critical}
        annotations:
          summary: "Plan {{ $labels.plan }} of instance {{ $labels.name }} was due {{ $value | humanizeDuration }} ago, and has not succeeded."

      - alert: PhaselineApprovalForgotten
        expr: time() - phaseline_instance_approval_since_timestamp_seconds > 4 * 3600
        labels: {severity: warning}
        annotations:
          summary: "A step of instance {{ $labels.name }} has waited {{ $value | humanizeDuration }} for an approval."

      # Without a leader no schedule runs, and none of the rules above has any series.
      - alert: PhaselineDown
        expr: absent(phaseline_leader == 1)
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: No Phaseline process that Prometheus can reach holds the state.
