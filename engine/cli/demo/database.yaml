apiVersion: phaseline.dev/v1
name: database
operatorVersion: 1.0.0
tasks:
  - {name: settings, kind: Apply, spec: {resources: [settings.yaml]}}
  - {name: servers, kind: Apply, spec: {resources: [servers.yaml]}}
  - {name: cache, kind: Child, spec: {package: cache, operatorVersion: 1.0.0}}
  - name: snapshot
    kind: Exec
    spec: {pod: "{{ .Name }}-0", command: [snapshot]}
    outputs: {id: stdout.trim()}
  - {name: pause, kind: Exec, spec: {pod: "{{ .Name }}-0", command: [balancer, stop]}}
  - {name: unpause, kind: Exec, spec: {pod: "{{ .Name }}-0", command: [balancer, start]}}
  - {name: ask, kind: Approval, spec: {message: "Snapshot {{ .Outputs.snapshot.id }} is taken. Migrate?"}}
  - {name: drain, kind: Exec, spec: {pod: "{{ .Item.name }}", command: [drain]}}
  - {name: migrate, kind: Exec, spec: {pod: "{{ .Item.name }}", command: [migrate]}}
plans:
  deploy:
    phases:
      - name: start
        strategy: parallel
        steps:
          - {name: servers, tasks: [settings, servers]}
          - {name: cache, tasks: [cache]}
  upgrade:
    disruptive: true
    phases:
      - name: prepare
        strategy: parallel
        steps:
          - {name: snapshot, tasks: [snapshot]}
          - {name: pause-balancer, tasks: [pause]}
          - {name: cache, tasks: [cache]}
      - name: switch
        steps:
          - {name: ask, tasks: [ask], timeout: 24h}
          - {name: servers, tasks: [settings, servers]}
      - name: migrate
        forEach: {pods: {role: server}}
        steps:
          - {name: drain, tasks: [drain]}
          - {name: migrate, tasks: [migrate]}
    finally:
      - {name: start-balancer, tasks: [unpause]}
  backup:
    whileWaiting: true
    phases:
      - name: main
        steps:
          - {name: snapshot, tasks: [snapshot]}
