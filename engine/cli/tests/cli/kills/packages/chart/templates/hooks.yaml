{{- range .Values.hooks }}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ $.Release.Name }}-{{ .name }}
  annotations:
    helm.sh/hook: {{ .events }}
    helm.sh/hook-weight: {{ .weight | quote }}
spec:
  backoffLimit: 0
  template:
    spec:
      restartPolicy: Never
      volumes: [{name: journal, persistentVolumeClaim: {claimName: journal}}]
      containers:
        - name: write
          image: {{ $.Values.image }}
          volumeMounts: [{name: journal, mountPath: /journal}]
          command: [sh, -c, 'echo "$ENTRY" >>/journal/entries']
          env: [{name: ENTRY, value: "{{ $.Release.Name }} {{ .name }} {{ $.Values.value }}"}]
{{- end }}
