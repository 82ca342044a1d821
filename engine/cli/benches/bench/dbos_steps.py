"""Prints the seconds that DBOS on SQLite takes for WORKFLOWS workflows of STEPS steps that do nothing."""

import sys
import tempfile
import time

from dbos import DBOS


def measure(workflows: int, steps: int, folder: str) -> float:
    DBOS(config={"name": "peer", "system_database_url": f"sqlite:///{folder}/db", "log_level": "ERROR"})

    def nothing() -> int:
        return 1

    step = DBOS.step()(nothing)

    def in_series() -> int:
        return sum(step() for _ in range(steps))

    plan = DBOS.workflow()(in_series)
    DBOS.launch()
    start = time.monotonic()
    handles = [DBOS.start_workflow(plan) for _ in range(workflows)]
    done = sum(handle.get_result() for handle in handles)
    took = time.monotonic() - start
    DBOS.destroy()
    if done != workflows * steps:
        sys.exit(f"only {done} steps ran")
    return took


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as state:
        print(measure(int(sys.argv[1]), int(sys.argv[2]), state))
