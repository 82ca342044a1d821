apiVersion: v1
kind: Secret
metadata:
  name: {{ .Release.Name }}-admin
data:
  # Helm makes a new one at each upgrade. Phaseline keeps the first.
  password: {{ randAlphaNum 24 | b64enc }}
