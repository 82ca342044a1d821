# yaml-language-server: $schema=schemas/operator.json
apiVersion: phaseline.dev/v1
name: NAME
operatorVersion: 0.1.0
appVersion: "1.27"

# `phaseline get outputs` prints these. Each is a CEL expression.
outputs:
  host: instance.name + '.' + instance.namespace

tasks:
  - name: settings
    kind: Apply
    spec: {resources: [settings.yaml]}
  - name: app
    kind: Apply
    spec: {resources: [app.yaml]}

plans:
  # An install runs deploy. So does a change or an upgrade, until there is an update or upgrade plan.
  deploy:
    phases:
      - name: main
        steps:
          - {name: configure, tasks: [settings]}
          - {name: serve, tasks: [app], timeout: 10m}
