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
  - name: WEB_IMAGE
    description: The image of the web server
    default: nginx:1.27
  - name: CACHE_IMAGE
    description: The image of the cache. If it is empty, the cache chooses.
    default: ""
  - name: LEDGER_API_IMAGE
    description: The image of the ledger's API. If it is empty, the ledger chooses.
    default: ""
  - name: LEDGER_DATABASE_IMAGE
    description: The image of the ledger's database. If it is empty, the ledger chooses.
    default: ""
  - name: LEDGER_PASSWORD_IMAGE
    description: The image that generates the ledger's password. If it is empty, the ledger chooses.
    default: ""
    immutable: true
