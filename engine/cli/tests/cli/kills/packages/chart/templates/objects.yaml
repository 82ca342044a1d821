apiVersion: v1
kind: ConfigMap
metadata: {name: {{ .Release.Name }}}
data: {value: {{ .Values.value | quote }}}
---
# Each change of the value makes the upgrade delete an object.
apiVersion: v1
kind: ConfigMap
metadata: {name: {{ .Release.Name }}-{{ .Values.value }}}
data: {value: {{ .Values.value | quote }}}
---
apiVersion: v1
kind: Secret
metadata: {name: {{ .Release.Name }}-password}
data: {password: {{ randAlphaNum 24 | b64enc }}}
