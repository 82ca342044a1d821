apiVersion: kudo.dev/v1beta1
parameters:
  - name: LEDGER_REPLICAS
    description: How many pods serve the ledger's API
    type: integer
    default: 2
  - name: CACHE
    description: Whether to run a cache
    type: boolean
    default: true
