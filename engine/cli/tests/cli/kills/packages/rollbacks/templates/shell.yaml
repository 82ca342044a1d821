# The commands run here.
apiVersion: v1
kind: Pod
metadata: {name: shell}
spec:
  terminationGracePeriodSeconds: 0
  volumes: [{name: journal, persistentVolumeClaim: {claimName: journal}}]
  containers:
    - name: shell
      image: {{ .Params.image }}
      command: [sleep, 1d]
      volumeMounts: [{name: journal, mountPath: /journal}]
