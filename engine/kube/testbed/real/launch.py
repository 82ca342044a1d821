"""Starts the real node in namespaces of its own, and waits until it can run pods."""

import os
import socket
import subprocess
import sys
from pathlib import Path

from api import HOST, Api
from processes import down, record, wait_for

from real import images, programs, settings
from real.settings import NODE_NAME, OUTSIDE_ID

UNSHARE = "unshare --user --net --uts --ipc --mount --pid --fork --mount-proc".split()
# Says that the namespaces exist, and runs its arguments once its input is closed.
PAUSE_THEN_RUN = ["sh", "-c", 'echo; read _; exec "$@" >&2', "-"]


def up(d: Path) -> None:
    if os.geteuid() != 0:
        sys.exit("testbed: only root can give the real node its range of user ids")
    if d.exists() and any(d.iterdir()):
        sys.exit(f"testbed: {d} is not empty")
    needed = programs.find()
    python = programs.find_python()
    os.umask(0o022)  # containers that do not run as root must be able to read their images
    d.mkdir(parents=True, exist_ok=True)
    if not programs.user_can_run("/usr/bin/test", "-x", d.parent):
        sys.exit(f"testbed: every user must be able to enter {d.parent}")
    d.chmod(0o700)

    listener = socket.create_server((HOST, 0))
    settings.write_all(d, listener.getsockname()[1])
    programs.copy_into(d, needed)
    for path in [d, *d.rglob("*")]:
        os.chown(path, OUTSIDE_ID, OUTSIDE_ID)
    try:
        with listener:
            namespaces = start_namespaces(d, python, listener)
        wait_until_ready(d, namespaces)
        images.load_busybox(d)
    except BaseException:
        down(d)
        raise
    print(d / "kubeconfig")


def start_namespaces(d: Path, python: Path, listener: socket.socket) -> subprocess.Popen[bytes]:
    inside = [str(python), str(d / "testbed"), "inside", str(d), str(listener.fileno())]
    with open(d / "node.log", "w") as log:
        unshare = subprocess.Popen(
            [*UNSHARE, *PAUSE_THEN_RUN, *inside],
            user=OUTSIDE_ID,
            group=OUTSIDE_ID,
            extra_groups=[],
            cwd=d,
            env={"PATH": f"{d}/bin:{programs.SYSTEM_PATH}", "HOME": str(d)},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=log,
            pass_fds=[listener.fileno()],
            start_new_session=True,
        )
    assert unshare.stdin and unshare.stdout
    if not unshare.stdout.readline():
        sys.exit("testbed: cannot make the node's namespaces:\n" + (d / "node.log").read_text())
    process = Path(f"/proc/{unshare.pid}")
    # The only child is process 1 of the namespaces. Killing it ends everything in them.
    record(d, int((process / f"task/{unshare.pid}/children").read_text()), "node")
    for ids in ("uid_map", "gid_map"):
        (process / ids).write_text(f"0 {OUTSIDE_ID} 65536")
    unshare.stdin.close()
    return unshare


def wait_until_ready(d: Path, namespaces: subprocess.Popen[bytes]) -> None:
    api = Api(d)

    def node_takes_pods() -> bool:
        node = api.get(f"/api/v1/nodes/{NODE_NAME}")
        conditions = node.get("status", {}).get("conditions", [])
        ready = any(c["type"] == "Ready" and c["status"] == "True" for c in conditions)
        return ready and not node["spec"].get("taints")

    def controllers_work() -> bool:
        return bool(api.get("/api/v1/namespaces/default/serviceaccounts/default"))

    wait_for(d, "the node", node_takes_pods, {"node": namespaces})
    wait_for(d, "the controllers", controllers_work, {"node": namespaces})
