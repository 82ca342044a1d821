//! Admission's decision table: each request, in each situation that an instance can be in.

use std::fmt::Write;
use std::sync::Arc;

use phaseline_plans::instance::{Action, Changes, Instance, Request, Sweep, admit};
use phaseline_plans::names::InstanceId;
use phaseline_plans::run::retry::{Class, Failure};
use phaseline_plans::run::{Effect, Ending, Event, Report, RunState};
use phaseline_plans::spec::{Edit, Tree};
use phaseline_plans::time::Time;

use crate::draft::draft;
use crate::snapshot;
use crate::table::tree;

const LEGEND: &str = "The package has deploy, update, upgrade, resize, tune, backup and cleanup. SIZE triggers resize,
TUNING triggers tune, PLAIN names no plan, and DISK is immutable. 2.0.0 adds NEW and has another default for SIZE.
";

fn package(version: &str) -> Arc<Tree> {
    let size = format!("default: '{version}', trigger: resize");
    let package = draft("app", version)
        .param("SIZE", &size)
        .param("TUNING", "default: a, trigger: tune")
        .param("PLAIN", "default: a");
    let package = package.param("DISK", "default: 1, type: integer, immutable: true").plans("nothing");
    let package = ["resize", "tune", "backup", "cleanup"]
        .iter()
        .fold(package, |package, plan| package.plan(plan, "nothing"));
    tree(if version == "2.0.0" { package.param("NEW", "default: a, trigger: tune") } else { package })
}

/// Reads a command such as `upgrade 2.0.0 SIZE=x --force`.
fn request(command: &str) -> Request {
    let words: Vec<_> = command.split(' ').collect();
    let set =
        words.iter().filter_map(|word| word.split_once('=')).map(|(key, value)| (key.into(), value.into()));
    let (edit, has) = (Edit { set: set.collect(), ..Edit::default() }, |flag| words.contains(&flag));
    let action = match words[0] {
        "install" => Action::Install {
            tree: package("1.0.0"),
            edit,
            catalogs: Vec::new(),
            policy: Default::default(),
            create_namespace: false,
        },
        "update" | "upgrade" => Action::Change {
            tree: (words[0] == "upgrade").then(|| package(words[1])),
            edit,
            catalogs: Vec::new(),
            policy: Default::default(),
            after: None,
            allow_downgrade: has("--allow-downgrade"),
            prune: has("--prune").then(Sweep::default),
        },
        "trigger" => Action::Trigger { plan: words[1].into(), values: edit.set },
        "cancel" => Action::Cancel,
        "retry" => Action::Retry,
        _ => Action::Uninstall(Sweep { purge: false, skip_cleanup: has("--skip-cleanup") }),
    };
    Request { force: has("--force"), ..Request::by_user(action) }
}

/// `ok` and `fail` end the running plan; anything else is a request.
fn play(history: &[&str]) -> Option<Instance> {
    history.iter().fold(None, |instance: Option<Instance>, step| {
        let changes = &mut Changes::default();
        let mut instance = match (*step, instance) {
            ("ok" | "fail", Some(mut instance)) => {
                let Effect::Run(ticket) = instance.current().unwrap().run.effects()[0] else {
                    panic!("nothing runs")
                };
                let failure =
                    Failure { class: Class::Fatal, cause: "why".into(), retry_after: None, is_fresh: false };
                instance.feed(
                    Event::Task(ticket, if *step == "ok" { Report::Done } else { Report::Failed(failure) }),
                    Time(0),
                    changes,
                );
                instance
            }
            (_, before) => {
                admit(before.as_ref(), &InstanceId::new("n", "app"), "", &request(step), Time(0), changes)
                    .unwrap()
                    .instance
            }
        };
        instance.advance(true, 100, Time(0), changes);
        Some(instance)
    })
}

fn decision(before: Option<&Instance>, command: &str) -> String {
    let admitted = match admit(
        before,
        &InstanceId::new("n", "app"),
        "",
        &request(command),
        Time(0),
        &mut Changes::default(),
    ) {
        Ok(admitted) => admitted,
        Err(refusal) => return format!("refused: {refusal}"),
    };
    let (instance, Some(number)) = (&admitted.instance, admitted.receipt) else {
        return "nothing to do".into();
    };
    let mut parts = Vec::from_iter(instance.current().map(|entry| {
        let verb = match entry.run.header().state {
            RunState::Stopping(Ending::Superseded) => "supersede",
            RunState::Stopping(_) => "cancel",
            RunState::Pending => "resume",
            _ if entry.order.receipts.contains(&number) => "wait for",
            _ => "after",
        };
        format!("{verb} {}", entry.order.work)
    }));
    parts.extend(instance.head.queue.iter().map(|order| format!("run {}", order.work)));
    parts.extend(instance.outcome(number).and_then(Result::err).map(|setback| format!("{setback:?}")));
    parts.extend(
        (before.is_some_and(|old| old.head.debt.is_some()) && instance.head.debt.is_none())
            .then(|| "debt dropped".into()),
    );
    if parts.is_empty() { "recorded, and no plan".into() } else { parts.join(", ") }
}

#[test]
fn decision_table() {
    let everywhere = [
        "install",
        "update",
        "update PLAIN=b",
        "update SIZE=b",
        "update TUNING=b SIZE=b",
        "update SIZE=b --force",
        "upgrade 2.0.0",
        "upgrade 2.0.0 --force",
        "upgrade 2.0.0 SIZE=b",
        "trigger backup",
        "cancel",
        "cancel --force",
        "retry",
        "uninstall",
    ];
    let at_rest = [
        "install PLAIN=b",
        "update PLAIN=a",
        "update --prune",
        "update SIZE=b --prune",
        "update SIEZ=b",
        "update DISK=big",
        "update DISK=2",
        "upgrade 1.0.0",
        "upgrade 2.0.0 NEW=b",
        "upgrade 2.0.0 PLAIN=b TUNING=b",
        "upgrade 0.9.0",
        "upgrade 0.9.0 --allow-downgrade",
        "trigger bakcup",
        "trigger backup DISK=2",
        "uninstall --skip-cleanup",
    ];
    let situations: [(&str, &[&str], &[&str]); 10] = [
        ("there is no instance", &[], &[]),
        ("at rest", &["install", "ok"], &at_rest),
        ("the first deploy runs", &["install"], &[]),
        ("the first deploy has failed", &["install", "fail"], &["trigger deploy"]),
        ("resize runs", &["install", "ok", "update SIZE=x"], &[]),
        ("resize has failed", &["install", "ok", "update SIZE=x", "fail"], &[]),
        ("backup runs, and tune is queued", &["install", "ok", "trigger backup", "update TUNING=x"], &[]),
        ("the upgrade to 2.0.0 runs", &["install", "ok", "upgrade 2.0.0"], &[]),
        (
            "the upgrade to 2.0.0 has failed",
            &["install", "ok", "upgrade 2.0.0", "fail"],
            &["upgrade 1.0.0 --allow-downgrade"],
        ),
        ("cleanup has failed", &["install", "ok", "uninstall", "fail"], &["uninstall --skip-cleanup"]),
    ];
    let mut table = LEGEND.to_owned();
    for (situation, history, more) in situations {
        writeln!(table, "\n# {situation}").unwrap();
        let before = play(history);
        for command in everywhere.iter().take(if before.is_some() { usize::MAX } else { 2 }).chain(more) {
            writeln!(table, "{command:32} {}", decision(before.as_ref(), command)).unwrap();
        }
    }
    snapshot("admission", &table);
}
