# A parent with two children: the ledger next door, and an optional cache in a subfolder.
apiVersion: kudo.dev/v1beta1
name: storefront
operatorVersion: 1.0.0

tasks:
  - name: ledger
    kind: KudoOperator
    spec: {package: ../ledger, parameterFile: ledger-values.yaml}
  - name: cache
    kind: KudoOperator
    spec: {package: ./cache, parameterFile: cache-values.yaml, enablingParameter: CACHE}
  - name: web
    kind: Apply
    spec: {resources: [web.yaml]}
  # With a plan and no parameterFile, a task only triggers the child.
  - name: back-up-ledger
    kind: KudoOperator
    spec: {package: ../ledger, plan: backup}

plans:
  deploy:
    phases:
      - name: dependencies
        strategy: parallel
        steps:
          - {name: ledger, tasks: [ledger]}
          - {name: cache, tasks: [cache]}
      - name: serve
        steps:
          - {name: web, tasks: [web]}
  backup:
    phases:
      - name: children
        steps:
          - {name: ledger, tasks: [back-up-ledger]}
