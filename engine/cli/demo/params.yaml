apiVersion: phaseline.dev/v1
parameters:
  - {name: LOG_LEVEL, default: info, description: How much the servers log}
