"""Records the processes that a cluster starts, waits for them to be ready, and stops them."""

import http.client
import os
import signal
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path

# Running programs by name. Each one logs to DIR/NAME.log.
Children = dict[str, subprocess.Popen[bytes]]


def started_at(pid: int | str) -> str | None:
    """A live process's start time, which tells it from a later one with the same pid."""
    try:
        fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    except OSError:
        return None
    return None if fields[0] == "Z" else fields[19]


def record(d: Path, pid: int, name: str) -> None:
    """Notes a process for `down` to stop."""
    with open(d / "pids", "a") as pids:
        print(pid, started_at(pid), name, file=pids)


def check_alive(d: Path, children: Children) -> None:
    """Exits with the end of a child's log if that child has ended."""
    for name, child in children.items():
        if child.poll() is not None:
            sys.exit(f"testbed: {name} exited:\n" + (d / f"{name}.log").read_text()[-2000:])


def wait_for(d: Path, what: str, ready: Callable[[], bool], children: Children) -> None:
    deadline = time.monotonic() + 120
    while time.monotonic() < deadline:
        check_alive(d, children)
        try:
            if ready():
                return
        except (OSError, http.client.HTTPException):
            pass
        time.sleep(0.05)
    sys.exit(f"testbed: timed out waiting for {what}; see the logs in {d}")


def down(d: Path) -> None:
    if not (d / "pids").exists():
        return
    for line in reversed((d / "pids").read_text().splitlines()):
        pid, start, _ = line.split()
        if started_at(pid) == start:
            try:
                os.kill(int(pid), signal.SIGKILL)  # the data is disposable: no need to drain
            except ProcessLookupError:
                pass
            deadline = time.monotonic() + 10
            while started_at(pid) == start and time.monotonic() < deadline:
                time.sleep(0.01)
    (d / "pids").unlink()
