apiVersion: v1
kind: Service
metadata:
  name: {{ .Release.Name }}
spec:
  selector: {{- include "noticeboard.labels" . | nindent 4 }}
  ports:
    - {name: http, port: 80}
