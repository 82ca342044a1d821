requests:
  - {verb: apply, kind: StatefulSet, name: broken, error: fatal, message: "exceeded quota: analytics allows no more StatefulSets", times: 1}
pods:
  - {delay: 1s}
commands:
  - {command: snapshot, stdout: snap-0412, delay: 2s}
  - {delay: 2s}
