"""Plants bugs in a copy of the source, one at a time, and checks that the simulation catches each.

Each description begins with the feature that the bug is in.
"""

import argparse
import os
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent

# What the bug is, its file, and the text before and after.
BUGS = [
    (
        "requests: a request is acknowledged before it is on disk",
        "engine/src/scheduler/actor.rs",
        "let committed = self",
        "for (message, handled) in std::mem::take(&mut batch) {"
        " message.reply(handled, Ok(()), &self.address.view); } let committed = self",
    ),
    (
        "requests: a repeated request is not recognised by its key",
        "plans/src/instance/receipt.rs",
        "receipt.key.as_deref() == Some(key)",
        "false",
    ),
    (
        "plans: a serial phase starts all its steps",
        "plans/src/run/open.rs",
        "!has_ended && self.plan[phase].strategy == Strategy::Serial",
        "!has_ended && false",
    ),
    (
        "Jobs: a Job is made again after a crash",
        "engine/src/objects/once.rs",
        "return true;",
        "return false;",
    ),
    (
        "ownership: an object is applied before the inventory has it",
        "engine/src/objects/apply.rs",
        "commit(Note::Record(beforehand)).await?",
        "tell(Note::Record(beforehand))",
    ),
    (
        "revisions and states: repeating an update that failed says that it is done",
        "plans/src/instance/agenda.rs",
        "self.find(Obligation::is_required)",
        "self.find(|it| it.is_required() && it.shortfall().is_none())",
    ),
    (
        "revisions and states: an update whose value was replaced before it ran says that it is done",
        "plans/src/instance/receipt.rs",
        "!goal.is_met_by(spec)",
        "false",
    ),
    (
        "Jobs: an upgrade skips its own Job, because it renders the same as in the last upgrade",
        "engine/src/kinds/context/objects.rs",
        "assignment.spec().operator().deploy_uses(assignment.task())",
        "true",
    ),
    (
        "revisions and states: a value that is changed during an upgrade is stored and never applied",
        "plans/src/instance/change.rs",
        "let mut previous = None;",
        "let mut previous = None; if !moves && urgent > 0 { value_plans.clear(); }",
    ),
    (
        "plans: a resumed task overwrites the object of a later one",
        "engine/src/kinds/context/objects.rs",
        "!overtaken.contains(&ObjectKey::of(manifest))",
        "true",
    ),
    (
        "ownership: an install from a second store overwrites a live instance",
        "engine/src/objects/marks.rs",
        "Some(_) => Ownership::OtherStore",
        "Some(_) => Ownership::Ours",
    ),
    (
        "ownership: a purge outlives the request that asked for it",
        "plans/src/instance/change.rs",
        "pub fn revoke_earlier_permissions(&mut self) {",
        "pub fn revoke_earlier_permissions(&mut self) { return;",
    ),
    (
        "generated values: a child's password goes, although its parent keeps an annotated object",
        "engine/src/kinds/surviving_data.rs",
        "self.objects.any_is_annotated_keep(self.objects_of_relatives()).await",
        "self.objects.any_is_annotated_keep(BTreeSet::new()).await",
    ),
    (
        "restarts: pods keep somebody's edit of a ConfigMap after a plan has overwritten it",
        "engine/src/objects/overwritten.rs",
        "if seems_edited(manifest, live, was_applied) &&",
        "if false && seems_edited(manifest, live, was_applied) &&",
    ),
    (
        "Jobs: a Job that removes itself is not held, and runs again",
        "engine/src/objects/put.rs",
        "ttl::hold(&mut manifest);",
        "if false { ttl::hold(&mut manifest); }",
    ),
    (
        "restarts: a Secret that somebody else rotates restarts its readers",
        "engine/src/objects/dependencies_hash.rs",
        "if is_own { Source::Own",
        "if is_own || true { Source::Own",
    ),
    (
        "revisions and states: a prune runs after an update that failed",
        "plans/src/instance/state.rs",
        "other.is_required() && other.work != Work::Prune",
        "other.is_required() && other.work != Work::Prune && other.shortfall().is_none()",
    ),
    (
        "ownership: a purge deletes a Namespace that holds other people's objects",
        "engine/src/objects/remove.rs",
        "if kinds::is_container(&object.key())",
        "if false",
    ),
    (
        "approvals: a rejection opens the gate",
        "engine/src/kinds/operations/approval.rs",
        'answer.payload["approved"] != true',
        "false",
    ),
    (
        "loops: a loop skips a batch",
        "plans/src/run/open.rs",
        "turn / repetition.batch + 1",
        "turn / repetition.batch + 2",
    ),
    (
        "loops: a loop's items are forgotten in a crash",
        "plans/src/instance/runs.rs",
        "delta.loops.insert((run, phase));\n            delta.parts.insert((run, Part::Plan));",
        "delta.loops.insert((run, phase));",
    ),
    (
        "evictions: the replacement is evicted after a crash",
        "engine/src/kinds/operations/evict.rs",
        "context.keep_note(&victim).await?;",
        "",
    ),
    (
        "finally: it does not follow a cancel",
        "plans/src/run/advance.rs",
        "self.run.is_passed_over(phase) {",
        "self.run.is_passed_over(phase) || self.run.header.state == RunState::CleaningUp(Ending::Cancelled){",
    ),
    (
        "undo and rollback: a rollback undoes only the latest run",
        "plans/src/instance/rollback.rs",
        "it.has_steps_to_undo() && !rollback.skip_undo)",
        "it.has_steps_to_undo() && !rollback.skip_undo).take(1)",
    ),
    (
        "commands: a command with atMostOnce is repeated",
        "engine/src/kinds/operations/exec.rs",
        "started.round == context.round()",
        "started.round > context.round()",
    ),
    (
        "schedules: a slot is not noted, and runs again",
        "plans/src/instance/schedule.rs",
        "until: now, owed_since }",
        "until: cursor.until, owed_since }",
    ),
    (
        "schedules: a slot does not merge with a queued run",
        "plans/src/instance/schedule.rs",
        "it.work == work && it.is_live()",
        "it.work == work && it.is_running()",
    ),
    (
        "windows: a disruptive plan starts outside its window",
        "plans/src/instance/window.rs",
        "Timing::Ordinary | Timing::Now => self.is_disruptive(obligation)",
        "Timing::Ordinary | Timing::Now => false",
    ),
    (
        "windows: a backup applies the change that waits for a window",
        "plans/src/instance/window.rs",
        "&& obligation.pinned.is_none()",
        "&& false",
    ),
    (
        "repair: an edit is not noticed",
        "engine/src/features/unattended/drift_watcher.rs",
        "watched.compared.as_ref() != Some(&fingerprint)",
        "watched.compared.is_none()",
    ),
    (
        "alerts: an alert is forgotten although it was not delivered",
        "engine/src/features/unattended/alerts.rs",
        "send(Alert::new(&instance.head, oldest)).await.map_err(|error| error.to_string())?;",
        "_ = send(Alert::new(&instance.head, oldest)).await;",
    ),
    (
        "shared store: a process runs an instance that has another runner",
        "engine/src/scheduler/claim.rs",
        "instance.head.runner.as_deref() == Some(sharing.process())",
        "instance.head.runner.is_some() || sharing.process().is_empty()",
    ),
    (
        "fleets: an instance starts although one that it needs has failed",
        "engine/src/features/fleet/apply.rs",
        "let is_done = fate.is_done();",
        "let is_done = true;",
    ),
    (
        "fleets: a prune leaves what an upgrade has dropped",
        "engine/src/features/fleet/request.rs",
        ".prune(self.options.prune);",
        ".prune(false);",
    ),
    (
        "conditions: a step runs although its `when` is false",
        "plans/src/run/open.rs",
        "Ok(false) => None,",
        "Ok(false) => return None,",
    ),
    (
        "outputs: a run reads the output of a backup that went past it",
        "plans/src/instance/memo.rs",
        "outputs.extend(OutputsByTask::clone(&self.outputs));",
        "",
    ),
    (
        "chart hooks: a hook's Job is not waited for",
        "engine/src/kinds/chart/hook.rs",
        "if hook.runs() || kinds::is_container(&key) {",
        "if kinds::is_container(&key) {",
    ),
    (
        "chart pruning: an upgrade leaves what the chart has dropped",
        "engine/src/kinds/chart/mod.rs",
        "if !dropped.is_empty() {",
        "if false {",
    ),
    (
        "values from Secrets: the text is stored in place of its seal",
        "engine/src/admission/values.rs",
        "read.seals.insert(name.clone(), seal.to_string());",
        "read.seals.insert(name.clone(), text.clone().unwrap_or_default());",
    ),
    (
        "values from Secrets: a rotation is not noticed",
        "plans/src/sealed.rs",
        "mac.update(text.as_bytes());",
        "mac.update(&text.as_bytes()[..0]);",
    ),
    (
        "values from Secrets: a rotation keeps `finally` from running",
        "engine/src/kinds/setup.rs",
        "if context.assignment.is_clean_up()",
        "if false && context.assignment.is_clean_up()",
    ),
]


def read_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "words", nargs="*", help="plant only the bugs whose descriptions hold all these words"
    )
    parser.add_argument("--story", help="run only the seeds of this story, such as `together`")
    parser.add_argument("--seeds", default="0..3000", help="the range of seeds (default: %(default)s)")
    parser.add_argument("--check", action="store_true", help="only check that each bug still fits the source")
    return parser.parse_args()


def first_violation(copy: Path, arguments: argparse.Namespace) -> str | None:
    command = ["cargo", "test", "--workspace", "--test", "simulation", "the_guarantees_hold"]
    build = str(copy.with_name("build"))
    environment = {**os.environ, "CARGO_TARGET_DIR": build, "SEEDS": arguments.seeds, "FAILURES": "1"}
    if arguments.story:
        environment["STORY"] = arguments.story
    ran = subprocess.run(command, cwd=copy, env=environment, capture_output=True, text=True)
    violation = next((line for line in ran.stdout.splitlines() if line.startswith("SEEDS=")), None)
    if violation is None and ran.returncode != 0:
        sys.exit(ran.stdout + ran.stderr)
    return violation


def main() -> int:
    arguments = read_arguments()
    bugs = [bug for bug in BUGS if all(word in bug[0] for word in arguments.words)]
    misfits = [(file, before) for _, file, before, _ in bugs if (ROOT / file).read_text().count(before) != 1]
    for file, before in misfits:
        print(f"{file} no longer has {before!r} once", file=sys.stderr)
    if misfits or arguments.check:
        return len(misfits)

    copy = ROOT / "target/planted/source"
    shutil.rmtree(copy, ignore_errors=True)
    shutil.copytree(
        ROOT, copy, ignore=shutil.ignore_patterns("target", ".git", "node_modules"), copy_function=shutil.copy
    )
    missed = 0
    for bug, file, before, after in bugs:
        text = (copy / file).read_text()
        (copy / file).write_text(text.replace(before, after))
        violation = first_violation(copy, arguments)
        (copy / file).write_text(text)
        print(f"{bug}:\n  {violation or 'NOT CAUGHT'}", flush=True)
        missed += violation is None
    return missed


if __name__ == "__main__":
    sys.exit(main())
