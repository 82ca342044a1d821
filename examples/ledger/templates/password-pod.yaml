apiVersion: v1
kind: Pod
spec:
  volumes:
    - {name: out, emptyDir: {}}
  initContainers:
    - name: generate
      image: busybox:1.37
      command: [sh, -c, "tr -dc a-z0-9 </dev/urandom | head -c 32 >/out/password"]
      volumeMounts:
        - {name: out, mountPath: /out}
