API_REPLICAS: {{ .Params.LEDGER_REPLICAS }}
# An image that is left out here has the ledger's own default.
{{- if .Params.LEDGER_API_IMAGE }}
API_IMAGE: {{ .Params.LEDGER_API_IMAGE | quote }}
{{- end }}
{{- if .Params.LEDGER_DATABASE_IMAGE }}
DATABASE_IMAGE: {{ .Params.LEDGER_DATABASE_IMAGE | quote }}
{{- end }}
{{- if .Params.LEDGER_PASSWORD_IMAGE }}
PASSWORD_IMAGE: {{ .Params.LEDGER_PASSWORD_IMAGE | quote }}
{{- end }}
