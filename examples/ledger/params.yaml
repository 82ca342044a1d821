apiVersion: kudo.dev/v1beta1
parameters:
  - name: API_REPLICAS
    description: How many API pods to run
    type: integer
    default: 2
    trigger: scale
  - name: API_IMAGE
    description: The image of the API
    default: postgrest/postgrest:v12.2.3
  - name: MAX_CONNECTIONS
    description: The database's connection limit. A change restarts it.
    type: integer
    default: 100
  - name: DISK_SIZE
    description: The size of the database's volume, and of the one for backups
    default: 1Gi
    immutable: true
  - name: METRICS
    description: Whether to run a Prometheus exporter
    type: boolean
    default: false
  - name: BACKUP_NAME
    description: The file that the backup plan writes
    default: latest
