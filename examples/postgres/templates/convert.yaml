{{ include "job" (dict "top" . "script" "convert") }}
