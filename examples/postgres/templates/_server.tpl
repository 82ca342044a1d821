{{- /* A Service and a StatefulSet of one pod. It takes the context as `top`, and the `role`. */ -}}
{{- define "server" -}}
{{- $name := printf "%s-%s" .top.Name .role -}}
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}
spec:
  clusterIP: None
  selector: {database: {{ .top.Name | quote }}, role: {{ .role }} }
  ports:
    - {name: postgres, port: 5432}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: {{ $name }}
spec:
  serviceName: {{ $name }}
  replicas: 1
  selector:
    matchLabels: {database: {{ .top.Name | quote }}, role: {{ .role }} }
  template:
    metadata:
      labels: {database: {{ .top.Name | quote }}, role: {{ .role }} }
    spec:
      securityContext: {runAsUser: 999, runAsGroup: 999, fsGroup: 999, fsGroupChangePolicy: OnRootMismatch}
      containers:
        - name: postgres
          image: {{ .top.Params.IMAGE | default (printf "postgres:%v" .top.Params.MAJOR) | quote }}
          command: [sh, /scripts/{{ .role }}]
          env:
            - {name: PATH, value: "/usr/lib/postgresql/{{ .top.Params.MAJOR }}/bin:/usr/bin:/bin"}
            - {name: PGDATA, value: "/data/{{ .top.Params.MAJOR }}"}
            - {name: PGHOST, value: /tmp}
            - {name: PRIMARY, value: "{{ .top.Name }}-primary"}
            - name: APP_PASSWORD
              valueFrom: {secretKeyRef: {name: "{{ .top.Name }}-password", key: app}}
            - name: REPLICATOR_PASSWORD
              valueFrom: {secretKeyRef: {name: "{{ .top.Name }}-password", key: replicator}}
          readinessProbe:
            exec: {command: [pg_isready, -h, 127.0.0.1]}
            periodSeconds: 2
          lifecycle:
            preStop:
              exec: {command: [pg_ctl, stop, --mode=fast]}
          volumeMounts:
            - {name: scripts, mountPath: /scripts}
            {{- range .volumes }}
            - {name: {{ . }}, mountPath: /{{ . }} }
            {{- end }}
      volumes:
        - name: scripts
          configMap: {name: "{{ .top.Name }}-scripts"}
  volumeClaimTemplates:
    {{- range .volumes }}
    - metadata: {name: {{ . }} }
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: {{ $.top.Params.DISK_SIZE | quote }} }
    {{- end }}
{{- end }}
