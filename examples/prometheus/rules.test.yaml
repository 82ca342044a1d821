# promtool test rules rules.test.yaml
rule_files: [rules.yaml]
evaluation_interval: 1m
tests:
  - interval: 1m
    input_series:
      - {series: phaseline_leader, values: 1x300 0x30}
      - {series: 'phaseline_instance_state{name="a",state="FAILED"}', values: 0x9 1x300}
      - {series: 'phaseline_instance_state{name="b",state="CONVERGED"}', values: 1x300}
      - {series: 'phaseline_instance_progress_timestamp_seconds{name="a"}', values: 0x300}
      - {series: 'phaseline_instance_progress_timestamp_seconds{name="b"}', values: 0+60x300}
      - {series: 'phaseline_plan_due_timestamp_seconds{name="a",plan="backup"}', values: 3600x300}
      - {series: 'phaseline_plan_due_timestamp_seconds{name="b",plan="backup"}', values: 86400x300}
      - {series: 'phaseline_instance_approval_since_timestamp_seconds{name="a"}', values: 0x300}
      - {series: 'phaseline_instance_healthy{name="a"}', values: 0x300}
      - {series: 'phaseline_instance_healthy{name="b"}', values: 1x9 0x290}
    alert_rule_test:
      - {alertname: PhaselineInstanceFailed, eval_time: 14m}
      - alertname: PhaselineInstanceFailed
        eval_time: 15m
        exp_alerts:
          - exp_labels: {name: a, state: FAILED, severity: critical}
            exp_annotations: {summary: "A plan of instance a has failed or was cancelled, and has not been made good."}
      - {alertname: PhaselineInstanceUnhealthy, eval_time: 24m}
      - alertname: PhaselineInstanceUnhealthy
        eval_time: 25m
        exp_alerts:
          - exp_labels: {name: b, severity: warning}
            exp_annotations: {summary: "Instance b has converged, but its objects are not healthy now."}
      - {alertname: PhaselinePlanStuck, eval_time: 60m}
      - alertname: PhaselinePlanStuck
        eval_time: 61m
        exp_alerts:
          - exp_labels: {name: a, severity: warning}
            exp_annotations: {summary: No step of instance a has started or ended for 1h 1m 0s.}
      - {alertname: PhaselinePlanOverdue, eval_time: 2h}
      - alertname: PhaselinePlanOverdue
        eval_time: 3h
        exp_alerts:
          - exp_labels: {name: a, plan: backup, severity: critical}
            exp_annotations: {summary: "Plan backup of instance a was due 2h 0m 0s ago, and has not succeeded."}
      - {alertname: PhaselineApprovalForgotten, eval_time: 4h}
      - alertname: PhaselineApprovalForgotten
        eval_time: 5h
        exp_alerts:
          - exp_labels: {name: a, severity: warning}
            exp_annotations: {summary: A step of instance a has waited 5h 0m 0s for an approval.}
      - {alertname: PhaselineDown, eval_time: 305m}
      - alertname: PhaselineDown
        eval_time: 315m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations: {summary: No Phaseline process that Prometheus can reach holds the state.}
