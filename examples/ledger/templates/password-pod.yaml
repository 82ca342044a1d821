apiVersion: v1
kind: Pod
spec:
  volumes:
    - {name: out, emptyDir: {}}
  initContainers:
    - name: generate
      image: {{ .Params.PASSWORD_IMAGE | quote }}
      command: [sh, -c, "tr -dc a-z0-9 </dev/urandom | head -c 32 >/out/password"]
      volumeMounts:
        - {name: out, mountPath: /out}
