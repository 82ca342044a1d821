# Writes a line into the journal.
apiVersion: batch/v1
kind: Job
metadata: {name: "{{ .Name }}-undo-expand"}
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
          command: [sh, -c, 'echo "$ENTRY" >>/journal/entries']
          env: [{name: ENTRY, value: "undo expand {{ .Params.value }}"}]
