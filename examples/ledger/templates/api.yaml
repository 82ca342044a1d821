apiVersion: v1
kind: Service
metadata:
  name: {{ .Name }}-api
spec:
  selector: {app: "{{ .Name }}-api"}
  ports:
    - {name: http, port: 80, targetPort: 3000}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ .Name }}-api
spec:
  replicas: {{ .Params.API_REPLICAS }}
  selector:
    matchLabels: {app: "{{ .Name }}-api"}
  template:
    metadata:
      labels: {app: "{{ .Name }}-api"}
    spec:
      containers:
        - name: api
          image: {{ .Params.API_IMAGE | quote }}
          env:
            - {name: PGHOST, value: "{{ .Name }}-db"}
            - {name: PGUSER, value: postgres}
            - name: PGPASSWORD
              valueFrom: {secretKeyRef: {name: "{{ .Pipes.password }}", key: password}}
