"""Gives the node's unprivileged user the programs that it runs, wherever they are installed."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

from real.settings import OUTSIDE_ID

PROGRAMS = """etcd kube-apiserver kube-controller-manager kube-scheduler kubelet
    containerd containerd-shim-runc-v2 ctr runc busybox""".split()
CNI_PLUGINS = ["bridge", "host-local", "loopback"]
SYSTEM_PATH = "/usr/sbin:/usr/bin:/sbin:/bin"


def find() -> list[Path]:
    """Exits if a program is missing."""
    found = []
    for name in PROGRAMS:
        program = shutil.which(name)
        if not program:
            sys.exit(f"testbed: {name} is not on PATH")
        found.append(Path(program))
    plugins = Path(os.environ.get("CNI_PATH", "/usr/lib/cni"))
    for name in CNI_PLUGINS:
        if not (plugins / name).exists():
            sys.exit(f"testbed: the CNI plugin {name} is not in {plugins}; set CNI_PATH")
        found.append(plugins / name)
    return found


def copy_into(d: Path, programs: list[Path]) -> None:
    """Copies the programs to DIR/bin and these scripts to DIR/testbed, since their folders may be private."""
    (d / "bin").mkdir()
    for program in programs:
        shutil.copy(program, d / "bin")
    scripts = Path(__file__).resolve().parent.parent
    shutil.copytree(scripts, d / "testbed", ignore=shutil.ignore_patterns("__pycache__"))


def user_can_run(*argv: str | Path) -> bool:
    try:
        ran = subprocess.run(
            argv, user=OUTSIDE_ID, group=OUTSIDE_ID, extra_groups=[], cwd="/", env={}, capture_output=True
        )
    except OSError:
        return False
    return ran.returncode == 0


def find_python() -> Path:
    """A Python that the node's user can run. The one that runs this may be in a private home folder."""
    folders = [*os.get_exec_path(), *SYSTEM_PATH.split(":")]
    for python in [Path(sys.executable), *(Path(folder, "python3") for folder in folders)]:
        if user_can_run(python, "-c", "import ssl, sys; sys.exit(sys.version_info < (3, 10))"):
            return python
    sys.exit("testbed: the real node needs a Python, 3.10 or later, that every user can run")
