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
expected: |
  # install
     0.000  demo deploy IN_PROGRESS
     0.000    cluster: create Secret demo.phaseline-generated
     0.000    cluster: create ConfigMap demo-scripts
     0.000    cluster: create Secret demo-password
     0.000    cluster: create Service demo-primary
     0.000    cluster: create StatefulSet demo-primary
     0.000  demo deploy/main/primary/primary IN_PROGRESS (StatefulSet demo-primary: its controller has not seen this change yet)
     0.000  demo deploy/main/primary/primary IN_PROGRESS (StatefulSet demo-primary: 0 of 1 pods are ready; pod demo-primary-0 is pending)
     0.500    cluster: create Service demo-replica
     0.500    cluster: create StatefulSet demo-replica
     0.500  demo deploy/main/replica/replica IN_PROGRESS (StatefulSet demo-replica: its controller has not seen this change yet)
     0.500  demo deploy/main/replica/replica IN_PROGRESS (StatefulSet demo-replica: 0 of 1 pods are ready; pod demo-replica-0 is pending)
     1.000    cluster: exec in Pod demo-primary-0: sh /scripts/caught-up
     1.000  demo deploy/main/replica/caught-up IN_PROGRESS (Pod demo-primary-0: the command is running)
     1.000  demo deploy COMPLETE
     1.000  => demo [deploy] done

  # update MAJOR=17
     1.000  demo update IN_PROGRESS
     1.000    cluster: exec in Pod demo-primary-0: sh /scripts/dump run-2
     1.000  demo update/upgrade/backup/dump IN_PROGRESS (Pod demo-primary-0: the command is running)
     1.000  demo update/upgrade/ask/ask IN_PROGRESS (waiting for approval: The backup friday is taken. Stop writes, and upgrade to PostgreSQL 17?)
     1.100  ** the process is killed
  3601.100  ** a new process resumes

  # approve
  3601.100    cluster: patch StatefulSet demo-primary
  3601.100    cluster: create Job demo-convert
  3601.100  demo update/upgrade/convert/convert IN_PROGRESS (Job demo-convert: it has not finished)
  3601.100  demo update/upgrade/convert/convert IN_PROGRESS (Job demo-convert: it has not finished; pod demo-convert-0 is pending)
  3601.600    cluster: change StatefulSet demo-primary
  3601.600  demo update/upgrade/start/primary IN_PROGRESS (StatefulSet demo-primary: its controller has not seen this change yet)
  3601.600  demo update/upgrade/start/primary IN_PROGRESS (StatefulSet demo-primary: 0 of 1 pods are ready; pod demo-primary-0 is pending)
  3602.100    cluster: exec in Pod demo-primary-0: psql -d app -v ON_ERROR_STOP=1
  3602.100  demo update/upgrade/check/check IN_PROGRESS (Pod demo-primary-0: the command is running)
  3602.100  demo update/upgrade/check/check FATAL_ERROR (Pod demo-primary-0: the command exited with 3)
  3602.100  demo update FATAL_ERROR (upgrade/check/check: Pod demo-primary-0: the command exited with 3)
  3602.100  demo remedy IN_PROGRESS
  3602.100  demo remedy COMPLETE
  3602.100  demo undo IN_PROGRESS
  3602.100    cluster: patch StatefulSet demo-primary
  3602.100    cluster: create Job demo-discard
  3602.100  demo undo/upgrade/convert/discard IN_PROGRESS (Job demo-discard: it has not finished)
  3602.100  demo undo/upgrade/convert/discard IN_PROGRESS (Job demo-discard: it has not finished; pod demo-discard-0 is pending)
  3602.600  demo undo COMPLETE
  3602.600  demo deploy IN_PROGRESS
  3602.600    cluster: change StatefulSet demo-primary
  3602.600  demo deploy/main/primary/primary IN_PROGRESS (StatefulSet demo-primary: its controller has not seen this change yet)
  3602.600  demo deploy/main/primary/primary IN_PROGRESS (StatefulSet demo-primary: 0 of 1 pods are ready; pod demo-primary-0 is pending)
  3603.100    cluster: exec in Pod demo-primary-0: sh /scripts/caught-up
  3603.100  demo deploy/main/replica/caught-up IN_PROGRESS (Pod demo-primary-0: the command is running)
  3603.100  demo deploy COMPLETE
  3603.100  => demo [update] not done: plan update failed at upgrade/check/check: Pod demo-primary-0: the command exited with 3

  # update MAJOR=17
  3603.100  demo update IN_PROGRESS
  3603.100    cluster: exec in Pod demo-primary-0: sh /scripts/dump run-6
  3603.100  demo update/upgrade/backup/dump IN_PROGRESS (Pod demo-primary-0: the command is running)
  3603.100  demo update/upgrade/ask/ask IN_PROGRESS (waiting for approval: The backup friday is taken. Stop writes, and upgrade to PostgreSQL 17?)

  # approve
  3603.200    cluster: patch StatefulSet demo-primary
  3603.200    cluster: delete Job demo-convert
  3603.200    cluster: create Job demo-convert
  3603.200  demo update/upgrade/convert/convert IN_PROGRESS (Job demo-convert: it has not finished)
  3603.200  demo update/upgrade/convert/convert IN_PROGRESS (Job demo-convert: it has not finished; pod demo-convert-0 is pending)
  3603.700    cluster: change StatefulSet demo-primary
  3603.700  demo update/upgrade/start/primary IN_PROGRESS (StatefulSet demo-primary: its controller has not seen this change yet)
  3603.700  demo update/upgrade/start/primary IN_PROGRESS (StatefulSet demo-primary: 0 of 1 pods are ready; pod demo-primary-0 is pending)
  3604.200    cluster: exec in Pod demo-primary-0: psql -d app -v ON_ERROR_STOP=1
  3604.200  demo update/upgrade/check/check IN_PROGRESS (Pod demo-primary-0: the command is running)
  3604.200    cluster: exec in Pod demo-primary-0: sh /scripts/open
  3604.200  demo update/upgrade/open/open IN_PROGRESS (Pod demo-primary-0: the command is running)
  3604.200    cluster: change StatefulSet demo-replica
  3604.200  demo update/main/replica/replica IN_PROGRESS (StatefulSet demo-replica: its controller has not seen this change yet)
  3604.200  demo update/main/replica/replica IN_PROGRESS (StatefulSet demo-replica: 0 of 1 pods are ready; pod demo-replica-0 is pending)
  3604.700    cluster: exec in Pod demo-primary-0: sh /scripts/caught-up
  3604.700  demo update/main/replica/caught-up IN_PROGRESS (Pod demo-primary-0: the command is running)
  3604.700  demo update COMPLETE
  3604.700  => demo [update] done
  3604.700  => demo [update] done

  # rollback
  3604.700  => refused: the irreversible step update/upgrade/open has started in revision 4 of instance demo
  3604.700  = the output host of demo is "demo-primary.test"
  3604.700  = the output lastBackup of demo is "friday"
  3604.700  = the output passwordSecret of demo is "demo-password"
  3604.700  = the output readHost of demo is "demo-replica.test"
