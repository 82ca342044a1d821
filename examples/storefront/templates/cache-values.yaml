IMAGE: {{ .Params.CACHE_IMAGE | quote }}
