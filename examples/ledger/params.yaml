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
  - name: DATABASE_IMAGE
    description: The image of the database and its Jobs. If it is empty, that is postgres at the package's appVersion.
    default: ""
  - name: METRICS_IMAGE
    description: The image of the Prometheus exporter
    default: prometheuscommunity/postgres-exporter:v0.15.0
  - name: PASSWORD_IMAGE
    description: The image that generates the database's password. It needs sh, tr and head.
    default: busybox:1.37
    # A change would run the Pipe again, and the database would not know the new password.
    immutable: true
