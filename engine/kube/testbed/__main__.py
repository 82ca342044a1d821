"""Throw-away Kubernetes clusters for tests, which listen on loopback only.

    python3 engine/kube/testbed up DIR         start one with a stand-in node, which runs no containers
    python3 engine/kube/testbed up-real DIR    start one with a real node
    python3 engine/kube/testbed down DIR       stop either kind (logs stay in DIR)
    python3 engine/kube/testbed image DIR NAME ROOT [ARG..]
                                               load the folder ROOT into the real node as the image
                                               NAME, with the arguments as its entry point

`up` and `up-real` print the path of the kubeconfig once the cluster is ready. Both need Linux, and
etcd, kube-apiserver, kube-controller-manager and openssl on PATH. `.ci/tools` installs the programs.

The stand-in replaces scheduler and kubelet. The API server and controllers are real.

  * Pods owned by a Job succeed; other pods become Running and Ready; PVCs are Bound.
  * `fail` or `never-ready` in an image name, or as the pod annotation
    `bed.test/outcome`, gives that outcome. `bed.test/delay` is seconds spent Pending.
  * pods/exec runs nothing. It imitates `cat FILE`, `stat -c %s FILE` and
    `tar cf - FILE` on files that the test has put under DIR/podfs/.
  * BED_AUDIT=1 logs every request to DIR/audit.log. BED_FSYNC=0 turns off etcd's fsync.

The real node is kubelet, containerd and runc. Start it as root. It runs as an unprivileged user, in
user, process, mount and network namespaces of its own, and only its API server can be reached.

  * It also needs kube-scheduler, kubelet, containerd, ctr, runc and a static busybox on PATH, and the
    CNI plugins in CNI_PATH (/usr/lib/cni). Everybody must be able to enter DIR's parents.
  * No image can be pulled. `busybox:latest` is loaded.
  * A claim gets a folder under DIR/volumes, which is named after its volume.
  * There is no kube-proxy. A Service's name resolves to its ready pods, so use their ports.
  * There are no cgroups, so resource limits are not enforced.
"""

import signal
import sys
from pathlib import Path

import control_plane
import node
import processes
from real import images, inside, launch

if __name__ == "__main__":
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(143))  # so an interrupted `up` cleans up
    match sys.argv[1:]:
        case ["up", folder]:
            control_plane.up(Path(folder).resolve())
        case ["up-real", folder]:
            launch.up(Path(folder).resolve())
        case ["down", folder]:
            processes.down(Path(folder).resolve())
        case ["image", folder, name, root, *entry_point]:
            images.load(Path(folder).resolve(), name, Path(root), entry_point)
        case ["agent", folder]:  # `up` starts this
            node.agent(Path(folder))
        case ["inside", folder, listener]:  # `up-real` starts this
            inside.run(Path(folder), int(listener))
        case _:
            sys.exit(__doc__)
