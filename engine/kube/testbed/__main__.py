"""A throw-away Kubernetes control plane for tests: no containers, loopback only.

    python3 engine/kube/testbed up DIR      start it; print the kubeconfig path once it is ready
    python3 engine/kube/testbed down DIR    stop the processes that `up` recorded (logs stay in DIR)

Needs Linux, and etcd, kube-apiserver, kube-controller-manager and openssl on PATH.
The API server and controllers are real. A stand-in replaces scheduler and kubelet:

  * Pods owned by a Job succeed; other pods become Running and Ready; PVCs are Bound.
  * `fail` or `never-ready` in an image name, or as the pod annotation
    `bed.test/outcome`, gives that outcome. `bed.test/delay` is seconds spent Pending.
  * pods/exec runs nothing. It imitates `cat FILE`, `stat -c %s FILE` and
    `tar cf - FILE` on files that the test has put under DIR/podfs/.

BED_AUDIT=1 logs every request to DIR/audit.log. BED_FSYNC=0 turns off etcd's fsync.
"""

import signal
import sys
from pathlib import Path

from control_plane import down, up
from node import agent

if __name__ == "__main__":
    verbs = {"up": up, "down": down, "agent": agent}  # `agent` is started by `up`
    if len(sys.argv) != 3 or sys.argv[1] not in verbs:
        sys.exit(__doc__)
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(143))  # so an interrupted `up` cleans up
    verbs[sys.argv[1]](Path(sys.argv[2]).resolve())
