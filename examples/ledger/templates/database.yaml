apiVersion: v1
kind: Service
metadata:
  name: {{ .Name }}-db
spec:
  clusterIP: None
  selector: {app: "{{ .Name }}-db"}
  ports:
    - {name: postgres, port: 5432}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: {{ .Name }}-db
spec:
  serviceName: {{ .Name }}-db
  selector:
    matchLabels: {app: "{{ .Name }}-db"}
  template:
    metadata:
      labels: {app: "{{ .Name }}-db"}
    spec:
      containers:
        - name: postgres
          image: {{ .Params.DATABASE_IMAGE | default (printf "postgres:%s" .AppVersion) | quote }}
          args: [-c, config_file=/settings/postgresql.conf]
          env:
            - {name: PGDATA, value: /data/postgres}
            - name: POSTGRES_PASSWORD
              valueFrom: {secretKeyRef: {name: "{{ .Pipes.password }}", key: password}}
          readinessProbe:
            exec: {command: [pg_isready, -h, localhost]}
          volumeMounts:
            - {name: data, mountPath: /data}
            - {name: settings, mountPath: /settings}
      volumes:
        - name: settings
          configMap: {name: "{{ .Name }}-settings"}
  volumeClaimTemplates:
    - metadata: {name: data}
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: {{ .Params.DISK_SIZE | quote }} }
