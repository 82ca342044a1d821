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
          image: {{ .Params.WEB_IMAGE | quote }}
          env:
            - {name: LEDGER_URL, value: "http://{{ .Name }}-ledger-api"}
