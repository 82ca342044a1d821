# PostgreSQL with a primary and a streaming replica, and the runbooks that go with it.
apiVersion: phaseline.dev/v1
name: postgres
operatorVersion: 1.0.0

outputs:
  host: instance.name + '-primary.' + instance.namespace
  readHost: instance.name + '-replica.' + instance.namespace
  passwordSecret: instance.name + '-password'
  lastBackup: "has(outputs.dump) ? outputs.dump.name : null"

tasks:
  - {name: base, kind: Apply, spec: {resources: [base.yaml]}}
  - {name: primary, kind: Apply, spec: {resources: [primary.yaml]}}
  - {name: replica, kind: Apply, spec: {resources: [replica.yaml]}}
  - name: caught-up
    kind: Exec
    spec: {pod: "{{ .Name }}-primary-0", command: [sh, /scripts/caught-up]}

  # Backup and restore
  - name: dump
    kind: Exec
    spec:
      pod: "{{ .Name }}-primary-0"
      command: [sh, /scripts/dump, '{{ .Params.BACKUP_NAME | default (printf "run-%v" .RunID) }}']
    outputs: {name: stdout.trim()}
  - name: has-backup
    kind: Exec
    spec: {pod: "{{ .Name }}-primary-0", command: [test, -s, "/backups/{{ .Params.BACKUP_NAME }}.sql"]}
  - name: lock-out
    kind: Exec
    spec:
      pod: "{{ .Name }}-primary-0"
      command: [psql, -v, ON_ERROR_STOP=1]
      stdin: |
        alter role app nologin;
        select pg_terminate_backend(pid) from pg_stat_activity where usename = 'app';
  - name: load
    kind: Exec
    spec: {pod: "{{ .Name }}-primary-0", command: [sh, /scripts/load, "{{ .Params.BACKUP_NAME }}"]}
  - name: let-in
    kind: Exec
    spec: {pod: "{{ .Name }}-primary-0", command: [psql, -c, alter role app login]}

  # Rolling restart
  - {name: evict, kind: Evict, spec: {pod: "{{ .Item.name }}"}}

  # Major upgrade
  - name: refuse-downgrade
    kind: Exec
    spec:
      pod: "{{ .Name }}-primary-0"
      command: [sh, -c, "echo PostgreSQL cannot move to an older major version. >&2; exit 1"]
  - name: ask
    kind: Approval
    spec:
      message: "The backup {{ .Outputs.dump.name }} is taken. Stop writes, and upgrade to PostgreSQL {{ .Params.MAJOR }}?"
  - name: stop-primary
    kind: Patch
    spec:
      object: {apiVersion: apps/v1, kind: StatefulSet, name: "{{ .Name }}-primary"}
      patch: {spec: {replicas: 0}}
  - name: stopped
    kind: Wait
    spec:
      object: {apiVersion: v1, kind: Pod, name: "{{ .Name }}-primary-0"}
      until: self == null
  - {name: convert, kind: Apply, repeat: always, spec: {resources: [convert.yaml]}}
  - {name: discard, kind: Apply, repeat: always, spec: {resources: [discard.yaml]}}
  - name: check
    kind: Exec
    spec:
      pod: "{{ .Name }}-primary-0"
      command: [psql, -d, app, -v, ON_ERROR_STOP=1]
      stdin: "{{ .Params.CHECK_QUERY }}"
  - name: open
    kind: Exec
    spec: {pod: "{{ .Name }}-primary-0", command: [sh, /scripts/open]}

plans:
  # An install runs this, and so does a rollback, once it has run the undo tasks.
  deploy:
    phases:
      - name: main
        steps:
          - {name: primary, tasks: [base, primary], timeout: 10m}
          - {name: replica, tasks: [replica, caught-up], timeout: 10m, retry: {}}

  # Every change of a value runs this. Its first phases are skipped unless MAJOR has changed.
  update:
    supersede: false
    phases:
      - name: guard
        when: previous != null && params.MAJOR < previous.params.MAJOR
        steps:
          - {name: refuse-downgrade, tasks: [refuse-downgrade]}
      - name: upgrade
        when: previous != null && params.MAJOR > previous.params.MAJOR
        steps:
          - {name: backup, tasks: [dump]}
          - {name: ask, tasks: [ask], timeout: 24h}
          - {name: stop, tasks: [stop-primary, stopped], timeout: 5m}
          # The old data is copied, and left as it is. The copy accepts no client yet.
          - {name: convert, tasks: [convert], undo: [discard]}
          - {name: start, tasks: [primary], timeout: 10m, undo: [stop-primary, stopped]}
          - {name: check, tasks: [check]}
          # From here on, the new version has rows that the old one lacks.
          - {name: open, tasks: [open], irreversible: true}
      - name: main
        steps:
          - {name: primary, tasks: [base, primary], timeout: 10m}
          - {name: replica, tasks: [replica, caught-up], timeout: 10m, retry: {}}

  backup:
    whileWaiting: true
    phases:
      - name: main
        steps: [{name: dump, tasks: [dump]}]

  restore:
    phases:
      - name: main
        steps:
          - {name: find, tasks: [has-backup]}
          - {name: load, tasks: [lock-out, load]}
    finally:
      - {name: let-in, tasks: [let-in], reverses: [lock-out]}

  # The replica goes first, and each pod must have caught up before the next is evicted.
  restart:
    phases:
      - name: roll
        forEach:
          pods: {database: "{{ .Name }}"}
          orderBy: "item.labels.role == 'primary' ? 1 : 0"
        steps:
          - {name: evict, tasks: [evict], timeout: 10m}
          - {name: rejoin, tasks: [caught-up], timeout: 10m, retry: {}}
