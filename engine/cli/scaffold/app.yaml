apiVersion: v1
kind: Service
metadata:
  name: {{ .Name }}
spec:
  selector: {app: "{{ .Name }}"}
  ports:
    - {name: http, port: 80}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ .Name }}
spec:
  replicas: {{ .Params.REPLICAS }}
  selector:
    matchLabels: {app: "{{ .Name }}"}
  template:
    metadata:
      labels: {app: "{{ .Name }}"}
    spec:
      containers:
        - name: web
          image: {{ .Params.IMAGE | default (printf "nginx:%s" .AppVersion) | quote }}
          envFrom:
            - secretRef: {name: "{{ .Name }}"}
          volumeMounts:
            - {name: page, mountPath: /usr/share/nginx/html}
      volumes:
        - name: page
          configMap: {name: "{{ .Name }}"}
