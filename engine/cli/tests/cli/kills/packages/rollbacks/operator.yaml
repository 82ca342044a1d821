apiVersion: phaseline.dev/v1
name: rollbacks
operatorVersion: 1.0.0

tasks:
  - {name: objects, kind: Apply, spec: {resources: [objects.yaml, shell.yaml]}}
  - {name: expand, kind: Apply, spec: {resources: [expand.yaml]}}
  - {name: undo-expand, kind: Apply, spec: {resources: [undo-expand.yaml]}}
  - {name: migrate, kind: Apply, spec: {resources: [migrate.yaml]}}
  - {name: undo-migrate, kind: Apply, spec: {resources: [undo-migrate.yaml]}}
  - name: switch
    kind: Exec
    spec: {pod: shell, command: [sh, -c, "echo '$ switch {{ .Params.value }}' >>/journal/entries"]}
  - name: undo-switch
    kind: Exec
    spec: {pod: shell, command: [sh, -c, "echo '$ undo switch {{ .Params.value }}' >>/journal/entries"]}

plans:
  deploy:
    phases: [{name: main, steps: [{name: objects, tasks: [objects]}]}]
  update:
    phases:
      - name: main
        steps:
          - {name: expand, tasks: [expand], undo: [undo-expand]}
          - {name: objects, tasks: [objects]}
          - {name: migrate, tasks: [migrate], undo: [undo-migrate]}
          - {name: switch, tasks: [switch], undo: [undo-switch]}
