apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ .Name }}-metrics
spec:
  selector:
    matchLabels: {app: "{{ .Name }}-metrics"}
  template:
    metadata:
      labels: {app: "{{ .Name }}-metrics"}
    spec:
      containers:
        - name: exporter
          image: {{ .Params.METRICS_IMAGE | quote }}
          env:
            - {name: DATA_SOURCE_URI, value: "{{ .Name }}-db/postgres?sslmode=disable"}
            - {name: DATA_SOURCE_USER, value: postgres}
            - name: DATA_SOURCE_PASS
              valueFrom: {secretKeyRef: {name: "{{ .Pipes.password }}", key: password}}
