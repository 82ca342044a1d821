"""Plants bugs in a copy of the source, and checks that the simulation catches each.

The copy is built once, with all the bugs in it. A variable of the environment then turns on one at a time.
"""

import argparse
import os
import shutil
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).resolve().parent.parent
COPY = ROOT / "target/planted/source"


class Bug(NamedTuple):
    # It begins with the feature that the bug is in.
    description: str
    file: str
    # The file must have this text exactly once.
    code: str
    # Here CODE stands for that text, and BUG for a condition that holds while this bug is turned on.
    replacement: str


BUGS = [
    Bug(
        "requests: a request is acknowledged before it is on disk",
        "engine/src/scheduler/actor.rs",
        "let committed = self",
        "if BUG { for (message, handled) in std::mem::take(&mut batch) {"
        " message.reply(handled, Ok(()), &self.address.view); } } CODE",
    ),
    Bug(
        "requests: a repeated request is not recognised by its key",
        "plans/src/instance/receipt.rs",
        "receipt.key.as_deref() == Some(key)",
        "!BUG && CODE",
    ),
    Bug(
        "plans: a serial phase starts all its steps",
        "plans/src/run/open.rs",
        "!has_ended && self.plan[phase].strategy == Strategy::Serial",
        "CODE && !BUG",
    ),
    Bug(
        "Jobs: a Job is made again after a crash",
        "engine/src/objects/once.rs",
        "return true;",
        "return !BUG;",
    ),
    Bug(
        "ownership: an object is applied before the inventory has it",
        "engine/src/objects/apply.rs",
        "self.journal.commit(Note::Record(beforehand)).await?;",
        "if BUG { self.journal.tell(Note::Record(beforehand)); } else { CODE }",
    ),
    Bug(
        "revisions and states: repeating an update that failed says that it is done",
        "plans/src/instance/agenda.rs",
        "self.find(Obligation::is_required)",
        "self.find(|it| it.is_required() && !(BUG && it.shortfall().is_some()))",
    ),
    Bug(
        "revisions and states: an update whose value was replaced before it ran says that it is done",
        "plans/src/instance/receipt.rs",
        "!goal.is_met_by(spec)",
        "!BUG && CODE",
    ),
    Bug(
        "Jobs: an upgrade skips its own Job, because it renders the same as in the last upgrade",
        "engine/src/kinds/context/objects.rs",
        "assignment.spec().operator().deploy_uses(assignment.task())",
        "(BUG || CODE)",
    ),
    Bug(
        "revisions and states: a value that is changed during an upgrade is stored and never applied",
        "plans/src/instance/change.rs",
        "let mut value_work: Vec<_> =",
        "if BUG && !is_upgrade && !ids.is_empty() { value_plans.clear(); } CODE",
    ),
    Bug(
        "plans: a resumed task overwrites the object of a later one",
        "engine/src/kinds/context/objects.rs",
        "!overtaken.contains(&ObjectKey::of(manifest))",
        "BUG || CODE",
    ),
    Bug(
        "ownership: an install from a second store overwrites a live instance",
        "engine/src/objects/marks.rs",
        "Some(_) => Ownership::OtherStore",
        "Some(_) if BUG => Ownership::Ours, CODE",
    ),
    Bug(
        "ownership: a purge outlives the request that asked for it",
        "plans/src/instance/change.rs",
        "pub fn revoke_earlier_permissions(&mut self) {",
        "CODE if BUG { return; }",
    ),
    Bug(
        "generated values: a child's password goes, although its parent keeps an annotated object",
        "engine/src/kinds/surviving_data.rs",
        "self.objects_of_relatives()).await",
        "if BUG { BTreeSet::new() } else { self.objects_of_relatives() }).await",
    ),
    Bug(
        "restarts: pods keep somebody's edit of a ConfigMap after a plan has overwritten it",
        "engine/src/objects/overwritten.rs",
        "seems_edited(manifest, live, was_applied)\n",
        "!BUG && CODE",
    ),
    Bug(
        "Jobs: a Job that removes itself is not held, and runs again",
        "engine/src/objects/put.rs",
        "ttl::hold(&mut manifest);",
        "if !BUG { CODE }",
    ),
    Bug(
        "restarts: a Secret that somebody else rotates restarts its readers",
        "engine/src/objects/dependencies_hash.rs",
        "if is_own { Source::Own",
        "if is_own || BUG { Source::Own",
    ),
    Bug(
        "revisions and states: a prune runs after an update that failed",
        "plans/src/instance/state.rs",
        "other.is_required() && other.work != Work::Prune",
        "CODE && !(BUG && other.shortfall().is_some())",
    ),
    Bug(
        "ownership: a purge deletes a Namespace that holds other people's objects",
        "engine/src/objects/remove.rs",
        "if kinds::is_container(&object.key())",
        "CODE && !BUG",
    ),
    Bug(
        "approvals: a rejection opens the gate",
        "engine/src/kinds/operations/approval.rs",
        'answer.payload["approved"] != true',
        "CODE && !BUG",
    ),
    Bug(
        "loops: a loop skips a batch",
        "plans/src/run/open.rs",
        "turn / repetition.batch + 1",
        "CODE + usize::from(BUG)",
    ),
    Bug(
        "loops: a loop's items are forgotten in a crash",
        "plans/src/instance/runs.rs",
        "delta.loops.insert((run, phase));\n            delta.parts.insert((run, Part::Plan));",
        "delta.loops.insert((run, phase)); if !BUG { delta.parts.insert((run, Part::Plan)); }",
    ),
    Bug(
        "evictions: the replacement is evicted after a crash",
        "engine/src/kinds/operations/evict.rs",
        "context.keep_note(&victim).await?;",
        "if !BUG { CODE }",
    ),
    Bug(
        "finally: it does not follow a cancel",
        "plans/src/run/advance.rs",
        "self.run.is_passed_over(phase) {",
        "BUG && self.run.header.state == RunState::CleaningUp(Ending::Cancelled) || CODE",
    ),
    Bug(
        "undo and rollback: a rollback undoes only the latest run",
        "plans/src/instance/rollback.rs",
        "it.has_steps_to_undo() && !rollback.skip_undo)",
        "CODE.take(if BUG { 1 } else { usize::MAX })",
    ),
    Bug(
        "commands: a command with atMostOnce is repeated",
        "engine/src/kinds/operations/exec.rs",
        "started.round == context.round()",
        "CODE && !BUG",
    ),
    Bug(
        "schedules: a slot is not noted, and runs again",
        "plans/src/instance/schedule.rs",
        "until: now, owed_since }",
        "until: if BUG { cursor.until } else { now }, owed_since }",
    ),
    Bug(
        "schedules: a slot does not merge with a queued run",
        "plans/src/instance/schedule.rs",
        "it.work == work && it.is_live()",
        "CODE && (!BUG || it.is_running())",
    ),
    Bug(
        "windows: a disruptive plan starts outside its window",
        "plans/src/instance/window.rs",
        "Timing::Ordinary | Timing::Now => self.is_disruptive(obligation)",
        "CODE && !BUG",
    ),
    Bug(
        "windows: a backup applies the change that waits for a window",
        "plans/src/instance/window.rs",
        "&& obligation.pinned.is_none()",
        "CODE && !BUG",
    ),
    Bug(
        "repair: an edit is not noticed",
        "engine/src/features/unattended/drift_watcher.rs",
        "watched.compared.as_ref() != Some(&fingerprint)",
        "(CODE && (!BUG || watched.compared.is_none()))",
    ),
    Bug(
        "alerts: an alert is forgotten although it was not delivered",
        "engine/src/features/unattended/alerts.rs",
        "send(Alert::new(&instance.head, oldest)).await",
        "CODE.or_else(|error| if BUG { Ok(()) } else { Err(error) })",
    ),
    Bug(
        "shared store: a process runs an instance that has another runner",
        "engine/src/scheduler/claim.rs",
        "instance.head.runner.as_deref() == Some(sharing.process())",
        "CODE || BUG && instance.head.runner.is_some()",
    ),
    Bug(
        "fleets: an instance starts although one that it needs has failed",
        "engine/src/features/fleet/apply.rs",
        "let is_done = fate.is_done();",
        "let is_done = BUG || fate.is_done();",
    ),
    Bug(
        "fleets: a prune leaves what an upgrade has dropped",
        "engine/src/features/fleet/request.rs",
        ".prune(self.options.prune);",
        ".prune(self.options.prune && !BUG);",
    ),
    Bug(
        "conditions: a step runs although its `when` is false",
        "plans/src/run/open.rs",
        "Ok(false) => None,",
        "Ok(false) if BUG => return None, CODE",
    ),
    Bug(
        "outputs: a run reads the output of a backup that went past it",
        "plans/src/instance/memo.rs",
        "outputs.extend(OutputsByTask::clone(&self.outputs));",
        "if !BUG { CODE }",
    ),
    Bug(
        "chart hooks: a hook's Job is not waited for",
        "engine/src/kinds/chart/hook.rs",
        "if hook.runs() || kinds::is_container(&key) {",
        "if hook.runs() && !BUG || kinds::is_container(&key) {",
    ),
    Bug(
        "chart pruning: an upgrade leaves what the chart has dropped",
        "engine/src/kinds/chart/mod.rs",
        "if !dropped.is_empty() {",
        "if !BUG && !dropped.is_empty() {",
    ),
    Bug(
        "values from Secrets: the text is stored in place of its seal",
        "engine/src/admission/values.rs",
        "read.seals.insert(name.clone(), seal.to_string());",
        "CODE if BUG { read.seals.insert(name.clone(), text.clone().unwrap_or_default()); }",
    ),
    Bug(
        "values from Secrets: a rotation is not noticed",
        "plans/src/sealed.rs",
        "mac.update(text.as_bytes());",
        "if !BUG { CODE }",
    ),
    Bug(
        "values from Secrets: a rotation keeps `finally` from running",
        "engine/src/kinds/setup.rs",
        "if context.assignment.is_clean_up()",
        "CODE && !BUG",
    ),
]


def read_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="*", help="try only the bugs whose descriptions hold all these words")
    parser.add_argument("--story", help="run only the seeds of this story, such as `together`")
    parser.add_argument("--seeds", default="0..20000", help="the range of seeds (default: %(default)s)")
    parser.add_argument("--check", action="store_true", help="only check that each bug still fits the source")
    return parser.parse_args()


def plant_all() -> None:
    shutil.rmtree(COPY, ignore_errors=True)
    left_out = shutil.ignore_patterns("target", ".git", "node_modules")
    shutil.copytree(ROOT, COPY, ignore=left_out, copy_function=shutil.copy)
    for number, bug in enumerate(BUGS):
        is_on = f'std::env::var("PLANTED").is_ok_and(|planted| planted == "{number}")'
        replacement = bug.replacement.replace("BUG", is_on).replace("CODE", bug.code)
        file = COPY / bug.file
        file.write_text(file.read_text().replace(bug.code, replacement))


def first_violation(planted: str, arguments: argparse.Namespace) -> str | None:
    command = "cargo test --release --package phaseline-snapshots --test simulation the_guarantees_hold"
    environment = {
        **os.environ,
        "CARGO_TARGET_DIR": str(COPY.with_name("build")),
        "CARGO_PROFILE_RELEASE_CODEGEN_UNITS": "16",
        "PLANTED": planted,
        "SEEDS": arguments.seeds,
        "FAILURES": "1",
    }
    if arguments.story:
        environment["STORY"] = arguments.story
    ran = subprocess.run(command.split(), cwd=COPY, env=environment, capture_output=True, text=True)
    violation = next((line for line in ran.stdout.splitlines() if line.startswith("SEEDS=")), None)
    if violation is None and ran.returncode != 0:
        sys.exit(ran.stdout + ran.stderr)
    return violation


def main() -> int:
    arguments = read_arguments()
    misfits = [bug for bug in BUGS if (ROOT / bug.file).read_text().count(bug.code) != 1]
    for bug in misfits:
        print(f"{bug.file} no longer has {bug.code!r} once", file=sys.stderr)
    if misfits or arguments.check:
        return len(misfits)

    plant_all()
    # A violation that is there anyway would pass for the catch of every bug.
    if violation := first_violation("none", arguments):
        sys.exit(f"the simulation fails with no bug turned on: {violation}")
    missed = 0
    for number, bug in enumerate(BUGS):
        if all(word in bug.description for word in arguments.words):
            violation = first_violation(str(number), arguments)
            print(f"{bug.description}:\n  {violation or 'NOT CAUGHT'}", flush=True)
            missed += violation is None
    return missed


if __name__ == "__main__":
    sys.exit(main())
