apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: {{ .Name }}-backups
spec:
  accessModes: [ReadWriteOnce]
  resources:
    requests: {storage: {{ .Params.DISK_SIZE | quote }} }
---
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ .Name }}-backup
spec:
  template:
    spec:
      restartPolicy: Never
      containers:
        - name: dump
          image: {{ .Params.DATABASE_IMAGE | default (printf "postgres:%s" .AppVersion) | quote }}
          command: [pg_dump, --file, {{ printf "/backups/%s.sql" .Params.BACKUP_NAME | quote }}]
          env:
            - {name: PGHOST, value: "{{ .Name }}-db"}
            - {name: PGUSER, value: postgres}
            - name: PGPASSWORD
              valueFrom: {secretKeyRef: {name: "{{ .Pipes.password }}", key: password}}
          volumeMounts:
            - {name: backups, mountPath: /backups}
      volumes:
        - name: backups
          persistentVolumeClaim: {claimName: "{{ .Name }}-backups"}
