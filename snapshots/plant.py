"""Plants bugs in a copy of the source, one at a time, and checks that the simulation catches each."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent

# What the bug is, its file, and the text before and after.
BUGS = [
    (
        "a request is acknowledged before it is on disk",
        "engine/src/scheduler/actor.rs",
        "let committed = self",
        "std::mem::take(&mut replies).into_iter().for_each(|it: Reply| it(Ok(()))); let committed = self",
    ),
    (
        "a repeated request is not recognised by its key",
        "plans/src/instance/admit.rs",
        "receipt.key.is_some() &&",
        "false &&",
    ),
    (
        "a serial phase starts all its steps",
        "plans/src/run/advance.rs",
        "!self.close_step(step) && self.plan[phase].strategy == Strategy::Serial",
        "!self.close_step(step) && false",
    ),
    (
        "a Job is made again after a crash",
        "engine/src/objects/once.rs",
        "context.ticket.round => false",
        "context.ticket.round => true",
    ),
    (
        "an object is applied before the inventory has it",
        "engine/src/objects/apply.rs",
        "context.note(Note::Record(records)).await?",
        "context.tell(Note::Record(records))",
    ),
]


def first_violation(copy: Path) -> str | None:
    command = ["cargo", "test", "--workspace", "--test", "simulation", "the_guarantees_hold"]
    environment = {**os.environ, "CARGO_TARGET_DIR": str(copy.with_name("build")), "SEEDS": "0..1000"}
    ran = subprocess.run(command, cwd=copy, env=environment, capture_output=True, text=True)
    if "running 1 test" not in ran.stdout:
        sys.exit(ran.stderr)
    return next((line for line in ran.stdout.splitlines() if line.startswith("SEEDS=")), None)


def main() -> int:
    copy, missed = ROOT / "target/planted/source", 0
    shutil.rmtree(copy, ignore_errors=True)
    shutil.copytree(ROOT, copy, ignore=shutil.ignore_patterns("target", ".git"), copy_function=shutil.copy)
    for bug, file, before, after in BUGS:
        text = (copy / file).read_text()
        if text.count(before) != 1:
            sys.exit(f"{file} no longer has {before!r} once")
        (copy / file).write_text(text.replace(before, after))
        violation = first_violation(copy)
        (copy / file).write_text(text)
        print(f"{bug}:\n  {violation or 'NOT CAUGHT'}", flush=True)
        missed += violation is None
    return missed


if __name__ == "__main__":
    sys.exit(main())
