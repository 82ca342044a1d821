apiVersion: v1
kind: ConfigMap
metadata: {name: "{{ .Name }}"}
data: {value: "{{ .Params.value }}"}
---
apiVersion: v1
kind: Secret
metadata: {name: "{{ .Name }}-password"}
data: {password: "{{ randAlphaNum 24 | b64enc }}"}
