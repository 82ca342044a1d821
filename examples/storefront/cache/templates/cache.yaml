apiVersion: v1
kind: Service
metadata:
  name: {{ .Name }}
spec:
  selector: {app: "{{ .Name }}"}
  ports:
    - {name: memcache, port: 11211}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ .Name }}
spec:
  selector:
    matchLabels: {app: "{{ .Name }}"}
  template:
    metadata:
      labels: {app: "{{ .Name }}"}
    spec:
      containers:
        - name: memcached
          image: {{ .Params.IMAGE | default (printf "memcached:%s" .AppVersion) | quote }}
