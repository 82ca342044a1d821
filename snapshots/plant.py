"""Plants bugs in a copy of the source, one at a time, and checks that the simulation catches each.

With arguments, it plants only the bugs whose descriptions hold all those words.
"""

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
        "for (message, handled) in std::mem::take(&mut batch) {"
        " message.reply(handled, Ok(()), &self.address.view); } let committed = self",
    ),
    (
        "a repeated request is not recognised by its key",
        "plans/src/instance/receipt.rs",
        "receipt.key.as_deref() == Some(key)",
        "false",
    ),
    (
        "a serial phase starts all its steps",
        "plans/src/run/open.rs",
        "!has_ended && self.plan[phase].strategy == Strategy::Serial",
        "!has_ended && false",
    ),
    (
        "a Job is made again after a crash",
        "engine/src/objects/once.rs",
        "return true;",
        "return false;",
    ),
    (
        "an object is applied before the inventory has it",
        "engine/src/objects/apply.rs",
        "commit(Note::Record(beforehand)).await?",
        "tell(Note::Record(beforehand))",
    ),
    (
        "repeating an update that failed says that it is done",
        "plans/src/instance/agenda.rs",
        "self.find(Obligation::is_required)",
        "self.find(|it| it.is_required() && it.shortfall().is_none())",
    ),
    (
        "an update whose value was replaced before it ran says that it is done",
        "plans/src/instance/receipt.rs",
        "!goal.is_met_by(spec)",
        "false",
    ),
    (
        "an upgrade skips its own Job, because it renders the same as in the last upgrade",
        "engine/src/kinds/context/objects.rs",
        "assignment.spec().operator().deploy_uses(assignment.task())",
        "true",
    ),
    (
        "a value that is changed during an upgrade is stored and never applied",
        "plans/src/instance/change.rs",
        "let mut previous = None;",
        "let mut previous = None; if !moves && urgent > 0 { value_plans.clear(); }",
    ),
    (
        "a resumed task overwrites the object of a later one",
        "engine/src/kinds/context/objects.rs",
        "!overtaken.contains(&ObjectKey::of(manifest))",
        "true",
    ),
    (
        "an install from a second store overwrites a live instance",
        "engine/src/objects/marks.rs",
        "Some(_) => Ownership::OtherStore",
        "Some(_) => Ownership::Ours",
    ),
    (
        "a purge outlives the request that asked for it",
        "plans/src/instance/change.rs",
        "pub fn revoke_earlier_permissions(&mut self) {",
        "pub fn revoke_earlier_permissions(&mut self) { return;",
    ),
    (
        "a child's password goes, although its parent keeps an annotated object",
        "engine/src/kinds/surviving_data.rs",
        "self.objects.any_is_annotated_keep(self.objects_of_relatives()).await",
        "self.objects.any_is_annotated_keep(BTreeSet::new()).await",
    ),
    (
        "pods keep somebody's edit of a ConfigMap after a plan has overwritten it",
        "engine/src/objects/overwritten.rs",
        "if seems_edited(manifest, live, was_applied) &&",
        "if false && seems_edited(manifest, live, was_applied) &&",
    ),
    (
        "a Job that removes itself is not held, and runs again",
        "engine/src/objects/put.rs",
        "ttl::hold(&mut manifest);",
        "if false { ttl::hold(&mut manifest); }",
    ),
    (
        "a Secret that somebody else rotates restarts its readers",
        "engine/src/objects/dependencies_hash.rs",
        "if is_own { Source::Own",
        "if is_own || true { Source::Own",
    ),
    (
        "a prune runs after an update that failed",
        "plans/src/instance/state.rs",
        "other.is_required() && other.work != Work::Prune",
        "other.is_required() && other.work != Work::Prune && other.shortfall().is_none()",
    ),
    (
        "a purge deletes a Namespace that holds other people's objects",
        "engine/src/objects/remove.rs",
        "if kinds::is_container(&object.key())",
        "if false",
    ),
    (
        "runbook: a rejection opens the gate",
        "engine/src/kinds/operations/approval.rs",
        'answer.payload["approved"] != true',
        "false",
    ),
    (
        "runbook: a loop skips a batch",
        "plans/src/run/open.rs",
        "turn / repetition.batch + 1",
        "turn / repetition.batch + 2",
    ),
    (
        "runbook: a loop's items are forgotten in a crash",
        "plans/src/instance/runs.rs",
        "delta.loops.insert((run, phase));\n            delta.parts.insert((run, Part::Plan));",
        "delta.loops.insert((run, phase));",
    ),
    (
        "runbook: the replacement is evicted after a crash",
        "engine/src/kinds/operations/evict.rs",
        "context.keep_note(&victim).await?;",
        "",
    ),
    (
        "runbook: finally does not follow a cancel",
        "plans/src/run/advance.rs",
        "self.run.is_passed_over(phase) {",
        "self.run.is_passed_over(phase) || self.run.header.state == RunState::CleaningUp(Ending::Cancelled){",
    ),
    (
        "runbook: a rollback undoes only the latest run",
        "plans/src/instance/rollback.rs",
        "it.has_steps_to_undo() && !rollback.skip_undo)",
        "it.has_steps_to_undo() && !rollback.skip_undo).take(1)",
    ),
    (
        "runbook: a command with atMostOnce is repeated",
        "engine/src/kinds/operations/exec.rs",
        "started.round == context.round()",
        "started.round > context.round()",
    ),
    (
        "unattended: a slot is not noted, and runs again",
        "plans/src/instance/schedule.rs",
        "until: now, owed_since }",
        "until: cursor.until, owed_since }",
    ),
    (
        "unattended: a slot does not merge with a queued run",
        "plans/src/instance/schedule.rs",
        "it.work == work && it.is_live()",
        "it.work == work && it.is_running()",
    ),
    (
        "unattended: a disruptive plan starts outside its window",
        "plans/src/instance/window.rs",
        "Timing::Ordinary | Timing::Now => self.is_disruptive(obligation)",
        "Timing::Ordinary | Timing::Now => false",
    ),
    (
        "unattended: a backup applies the change that waits for a window",
        "plans/src/instance/window.rs",
        "&& obligation.pinned.is_none()",
        "&& false",
    ),
    (
        "unattended: an edit is not noticed",
        "engine/src/features/unattended/drift_watcher.rs",
        "watched.compared.as_ref() != Some(&fingerprint)",
        "watched.compared.is_none()",
    ),
    (
        "unattended: an alert is forgotten although it was not delivered",
        "engine/src/features/unattended/alerts.rs",
        "send(Alert::new(&instance.head, oldest)).await.map_err(|error| error.to_string())?;",
        "_ = send(Alert::new(&instance.head, oldest)).await;",
    ),
    (
        "team: a process runs an instance that has another runner",
        "engine/src/scheduler/claim.rs",
        "instance.head.runner.as_deref() == Some(sharing.process())",
        "instance.head.runner.is_some() || sharing.process().is_empty()",
    ),
    (
        "team: an instance starts although one that it needs has failed",
        "engine/src/features/fleet/apply.rs",
        "let is_done = fate.is_done();",
        "let is_done = true;",
    ),
]


def first_violation(copy: Path) -> str | None:
    command = ["cargo", "test", "--workspace", "--test", "simulation", "the_guarantees_hold"]
    build = str(copy.with_name("build"))
    environment = {**os.environ, "CARGO_TARGET_DIR": build, "SEEDS": "0..3000", "FAILURES": "1"}
    ran = subprocess.run(command, cwd=copy, env=environment, capture_output=True, text=True)
    if "running 1 test" not in ran.stdout:
        sys.exit(ran.stderr)
    return next((line for line in ran.stdout.splitlines() if line.startswith("SEEDS=")), None)


def main() -> int:
    copy, missed = ROOT / "target/planted/source", 0
    shutil.rmtree(copy, ignore_errors=True)
    shutil.copytree(
        ROOT, copy, ignore=shutil.ignore_patterns("target", ".git", "node_modules"), copy_function=shutil.copy
    )
    for bug, file, before, after in BUGS:
        if not all(word in bug for word in sys.argv[1:]):
            continue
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
