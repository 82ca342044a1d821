apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ .Name }}-web
spec:
  selector:
    matchLabels: {app: "{{ .Name }}-web"}
  template:
    metadata:
      labels: {app: "{{ .Name }}-web"}
    spec:
      containers:
        - name: web
          image: nginx:1.27
          env:
            - {name: LEDGER_URL, value: "http://{{ .Name }}-ledger-api"}
