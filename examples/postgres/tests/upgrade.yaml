# The first try at 17 fails its check and is rolled back. The second goes through, and cannot be taken back.
brief: true
steps:
  - faults:
      commands:
        - {command: /scripts/dump, stdout: friday}
        - {command: psql -d app, exitCode: 3, times: 1}
  - install
  - update: {values: {MAJOR: 17}, onFailure: rollback}
  - crash: 1h
  - approve
  - update: {values: {MAJOR: 17}}
  - approve: {comment: the check is mended}
  - rollback
  - outputs
