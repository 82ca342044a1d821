apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Name }}-settings
data:
  logLevel: {{ .Params.LOG_LEVEL }}
