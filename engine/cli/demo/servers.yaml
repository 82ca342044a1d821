apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: {{ .Name }}
spec:
  replicas: 3
  serviceName: {{ .Name }}
  selector:
    matchLabels: {app: {{ .Name }}}
  template:
    metadata:
      labels: {app: {{ .Name }}, role: server}
    spec:
      containers:
        - name: server
          image: {{ .OperatorName }}:{{ .OperatorVersion }}
