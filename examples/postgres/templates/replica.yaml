{{ include "server" (dict "top" . "role" "replica" "volumes" (list "data")) }}
