# A database behind an API. It shows phases, both strategies, a Pipe, a Toggle,
# a step's limits, and plans that parameters trigger.
apiVersion: kudo.dev/v1beta1
name: ledger
operatorVersion: 1.0.0
appVersion: "16.4"
kubernetesVersion: 1.27.0

tasks:
  - name: password
    kind: Pipe
    spec:
      pod: password-pod.yaml
      pipe:
        - {file: /out/password, kind: Secret, key: password}
  - name: settings
    kind: Apply
    spec: {resources: [settings.yaml]}
  - name: database
    kind: Apply
    spec: {resources: [database.yaml]}
  - name: schema
    kind: Apply
    spec: {resources: [schema-job.yaml]}
  - name: api
    kind: Apply
    spec: {resources: [api.yaml]}
  - name: metrics
    kind: Toggle
    spec: {parameter: METRICS, resources: [metrics.yaml]}
  - name: backup
    kind: Apply
    spec: {resources: [backup.yaml]}

plans:
  deploy:
    phases:
      - name: prepare
        strategy: parallel
        steps:
          - {name: password, tasks: [password]}
          - {name: settings, tasks: [settings]}
      - name: storage
        steps:
          - {name: database, tasks: [database], timeout: 10m}
          - name: schema
            tasks: [schema]
            retry: {maxAttempts: 5, backoff: 1s}
      - name: serve
        strategy: parallel
        steps:
          - {name: api, tasks: [api]}
          - {name: metrics, tasks: [metrics]}
  scale:
    phases:
      - name: serve
        steps:
          - {name: api, tasks: [api]}
  backup:
    phases:
      - name: backup
        steps:
          - {name: dump, tasks: [backup], timeout: 1h}
