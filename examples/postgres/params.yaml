parameters:
  - name: MAJOR
    description: The major version of PostgreSQL. Raising it runs pg_upgrade, after an approval.
    type: integer
    default: 16
  - name: DISK_SIZE
    description: The size of each volume. It may grow, if the storage class allows that.
    default: 1Gi
  - name: BACKUP_NAME
    description: The backup that the plans backup and restore write and read. By default a new one is named after its run.
    default: ""
  - name: CHECK_QUERY
    description: SQL that must succeed on the new major version before clients are let in
    default: analyze
  - name: IMAGE
    description: The image of the servers. If it is empty, that is postgres at MAJOR.
    default: ""
  - name: UPGRADE_IMAGE
    description: An image with both major versions under /usr/lib/postgresql. If it is empty, that is tianon/postgres-upgrade.
    default: ""
