apiVersion: batch/v1
kind: Job
metadata:
  name: {{ .Name }}-schema
spec:
  template:
    spec:
      restartPolicy: Never
      containers:
        - name: schema
          image: {{ .Params.DATABASE_IMAGE | default (printf "postgres:%s" .AppVersion) | quote }}
          command: [psql, -c, "create table if not exists entries (id serial primary key, cents bigint)"]
          env:
            - {name: PGHOST, value: "{{ .Name }}-db"}
            - {name: PGUSER, value: postgres}
            - name: PGPASSWORD
              valueFrom: {secretKeyRef: {name: "{{ .Pipes.password }}", key: password}}
