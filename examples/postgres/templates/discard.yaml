{{ include "job" (dict "top" . "script" "discard") }}
