{{- /* A Job that runs a script on the volume of the stopped primary. It takes `top` and the `script`. */ -}}
{{- define "job" -}}
{{- $new := .top.Params.MAJOR -}}
{{- $old := $new -}}
{{- if .top.Previous }}{{ $old = .top.Previous.Params.MAJOR }}{{ end -}}
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ .top.Name }}-{{ .script }}
spec:
  backoffLimit: 0
  template:
    spec:
      restartPolicy: Never
      securityContext: {runAsUser: 999, runAsGroup: 999, fsGroup: 999, fsGroupChangePolicy: OnRootMismatch}
      containers:
        - name: {{ .script }}
          image: {{ .top.Params.UPGRADE_IMAGE | default (printf "tianon/postgres-upgrade:%v-to-%v" $old $new) | quote }}
          command: [sh, /scripts/{{ .script }}]
          env:
            - {name: OLD, value: {{ $old | quote }} }
            - {name: NEW, value: {{ $new | quote }} }
          volumeMounts:
            - {name: data, mountPath: /data}
            - {name: scripts, mountPath: /scripts}
      volumes:
        - name: data
          persistentVolumeClaim: {claimName: "data-{{ .top.Name }}-primary-0"}
        - name: scripts
          configMap: {name: "{{ .top.Name }}-scripts"}
{{- end }}
