# Writes a line into the journal, and then fails if the value is `bad`.
apiVersion: batch/v1
kind: Job
metadata: {name: "{{ .Params.value }}-{{ .Name }}-migrate"}
spec:
  backoffLimit: 0
  template:
    spec:
      restartPolicy: Never
      volumes: [{name: journal, persistentVolumeClaim: {claimName: journal}}]
      containers:
        - name: write
          image: {{ .Params.image }}
          volumeMounts: [{name: journal, mountPath: /journal}]
          command: [sh, -c, 'echo "$ENTRY" >>/journal/entries; [ {{ .Params.value }} != bad ]']
          env: [{name: ENTRY, value: "migrate {{ .Params.value }}"}]
