# `phaseline package test` plays these steps, and compares what happens with `expected`.
# With --update it writes `expected` anew.
brief: true
steps:
  - faults:
      requests:
        - {verb: apply, kind: Service, error: outage, times: 1}
  - install
  - update:
      values: {REPLICAS: 2}
  - show: {kind: Deployment, name: demo, field: /spec/replicas}
  - uninstall
