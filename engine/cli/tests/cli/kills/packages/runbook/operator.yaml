apiVersion: phaseline.dev/v1
name: runbook
operatorVersion: 1.0.0
outputs: {token: "has(outputs.token) ? outputs.token.text : ''"}

tasks:
  - {name: shell, kind: Apply, spec: {resources: [shell.yaml]}}
  - name: token
    kind: Exec
    spec: {pod: shell, command: [sh, -c, "echo '$ token' >>/journal/entries; cat /proc/sys/kernel/random/uuid"]}
    outputs: {text: stdout.trim()}
  - {name: ask, kind: Approval, spec: {message: "Go on with {{ .Outputs.token.text }}?"}}
  - name: command
    kind: Exec
    spec: {pod: shell, command: [sh, -c, "echo '$ item {{ .Item }}' >>/journal/entries"]}
  - {name: job, kind: Apply, spec: {resources: [item.yaml]}}
  - {name: finally, kind: Apply, spec: {resources: [finally.yaml]}}

plans:
  deploy:
    phases: [{name: main, steps: [{name: shell, tasks: [shell]}]}]
  work:
    phases:
      - name: prepare
        steps:
          - {name: token, tasks: [token]}
          - {name: ask, tasks: [ask]}
      - name: loop
        forEach: {items: "['a', 'b', 'c']"}
        steps:
          - {name: command, tasks: [command]}
          - {name: job, tasks: [job]}
    finally: [{name: finally, tasks: [finally], reverses: []}]
