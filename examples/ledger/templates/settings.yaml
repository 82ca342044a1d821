apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Name }}-settings
data:
  postgresql.conf: |
    listen_addresses = '*'
    max_connections = {{ .Params.MAX_CONNECTIONS }}
