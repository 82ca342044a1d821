apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ .Release.Name }}
spec:
  replicas: {{ .Values.replicas }}
  selector:
    matchLabels: {{- include "noticeboard.labels" . | nindent 6 }}
  template:
    metadata:
      labels: {{- include "noticeboard.labels" . | nindent 8 }}
      annotations:
        checksum/page: {{ include (print .Template.BasePath "/page.yaml") . | sha256sum }}
        checksum/secret: {{ include (print .Template.BasePath "/secret.yaml") . | sha256sum }}
    spec:
      containers:
        - name: web
          image: {{ .Values.image }}
          readinessProbe:
            httpGet: {path: /, port: 80}
            periodSeconds: 1
          volumeMounts:
            - {name: page, mountPath: /usr/share/nginx/html}
      volumes:
        - name: page
          configMap:
            name: {{ .Release.Name }}-page
