{{ include "server" (dict "top" . "role" "primary" "volumes" (list "data" "backups")) }}
