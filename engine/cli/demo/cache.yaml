apiVersion: phaseline.dev/v1
name: cache
operatorVersion: 1.0.0
tasks:
  - {name: settings, kind: Apply, spec: {resources: [settings.yaml]}}
  - {name: servers, kind: Apply, spec: {resources: [servers.yaml]}}
plans:
  deploy:
    phases:
      - name: start
        steps:
          - {name: settings, tasks: [settings]}
          - {name: servers, tasks: [servers]}
