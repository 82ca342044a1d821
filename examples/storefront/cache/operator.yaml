apiVersion: kudo.dev/v1beta1
name: cache
operatorVersion: 1.0.0
appVersion: "1.6"

tasks:
  - name: cache
    kind: Apply
    spec: {resources: [cache.yaml]}

plans:
  deploy:
    phases:
      - name: serve
        steps:
          - {name: cache, tasks: [cache]}
