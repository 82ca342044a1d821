apiVersion: v1
kind: Secret
metadata:
  name: {{ .Name }}-password
stringData:
  app: {{ randAlphaNum 24 | quote }}
  replicator: {{ randAlphaNum 24 | quote }}
---
# A command may be run again after a crash, even while its first run goes on. Each script is safe for that.
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Name }}-scripts
data:
  primary: |
    set -eu
    if [ ! -d "$PGDATA" ]; then
      if ls /data/*/PG_VERSION 2>/dev/null; then
        echo "This volume has the data of another major version." >&2
        exit 1
      fi
      rm -rf /data/.new
      initdb -D /data/.new -U postgres --auth=trust --encoding=UTF8 --locale=C
      postgres --single -D /data/.new -c exit_on_error=on postgres >/dev/null <<SQL
    create role app login password '$APP_PASSWORD'
    create role replicator login replication password '$REPLICATOR_PASSWORD'
    create database app owner app
    SQL
      cat /scripts/clients >>/data/.new/pg_hba.conf
      mv /data/.new "$PGDATA"
    fi
    exec sh /scripts/serve
  replica: |
    set -eu
    if [ ! -d "$PGDATA" ]; then
      export PGPASSWORD="$REPLICATOR_PASSWORD"
      until rm -rf /data/.new && pg_basebackup -h "$PRIMARY" -U replicator -D /data/.new -R -c fast; do
        sleep 1
      done
      rm -rf /data/[0-9]*
      mv /data/.new "$PGDATA"
    fi
    exec sh /scripts/serve
  serve: |
    chmod 700 "$PGDATA"
    exec postgres -k /tmp -c listen_addresses='*' -c wal_keep_size=256MB -c wal_retrieve_retry_interval=1s
  clients: |
    host app app all scram-sha-256
    host replication replicator all scram-sha-256
  caught-up: |
    set -eu
    written=$(psql -Atc 'select pg_current_wal_flush_lsn()')
    for _ in $(seq 20); do
      [ "$(psql -Atc "select count(*) from pg_stat_replication where replay_lsn >= '$written'")" = 0 ] || exit 0
      sleep 1
    done
    echo "The replica has not caught up." >&2
    exit 1
  dump: |
    set -eu
    pg_dump --clean --if-exists --file "/backups/.$$" app
    mv "/backups/.$$" "/backups/$1.sql"
    echo "$1"
  load: |
    exec psql -q -d app -v ON_ERROR_STOP=1 --single-transaction \
      -c 'select pg_advisory_xact_lock(1)' -f "/backups/$1.sql"
  convert: |
    set -eu
    # Once the new version has been opened, the old data is retired and nothing is left to convert.
    [ -d "/data/$OLD" ] || exec test -d "/data/$NEW"
    rm -rf "/data/$NEW" /data/.new
    chmod 700 "/data/$OLD"
    cd /tmp
    "/usr/lib/postgresql/$NEW/bin/initdb" -D /data/.new -U postgres --auth=trust --encoding=UTF8 --locale=C
    "/usr/lib/postgresql/$NEW/bin/pg_upgrade" -U postgres -d "/data/$OLD" -D /data/.new \
      -b "/usr/lib/postgresql/$OLD/bin" -B "/usr/lib/postgresql/$NEW/bin"
    mv /data/.new "/data/$NEW"
  discard: |
    set -eu
    [ -d "/data/$OLD" ] || { echo "The old data is retired, so the new data is kept." >&2; exit 1; }
    rm -rf "/data/$NEW" /data/.new
  open: |
    set -eu
    for old in /data/[0-9]*; do
      [ "$old" = "$PGDATA" ] || mv "$old" "/data/retired-${old##*/}"
    done
    grep -q replicator "$PGDATA/pg_hba.conf" || cat /scripts/clients >>"$PGDATA/pg_hba.conf"
    pg_ctl reload
