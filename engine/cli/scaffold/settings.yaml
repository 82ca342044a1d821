apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Name }}
data:
  index.html: {{ .Params.GREETING | quote }}
---
apiVersion: v1
kind: Secret
metadata:
  name: {{ .Name }}
stringData:
  # Each instance gets its own, and keeps it.
  PASSWORD: {{ randAlphaNum 24 | quote }}
