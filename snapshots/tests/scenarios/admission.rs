//! Admission's decision table: each request, in each situation that an instance can be in.

use std::fmt::Write;
use std::sync::Arc;

use phaseline_plans::instance::{
    Action, Admitted, Delta, Entropy, Instance, Obligation, Outcome, Permissions, Progress, Refusal, Request,
    Standing, admit,
};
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

A line gives the instance's state after the request, and then its obligations in order. A star marks those that
the request waits for. If the request has ended already, its outcome comes last.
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
    let edit = Edit { set: set.collect(), ..Edit::default() };
    let has = |flag| words.contains(&flag);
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
            prune: has("--prune"),
        },
        "trigger" => Action::Trigger { plan: words[1].into(), values: edit.set },
        "cancel" => Action::Cancel,
        "retry" => Action::Retry,
        _ => Action::Uninstall,
    };
    let permissions = Permissions { skip_cleanup: has("--skip-cleanup"), ..Permissions::default() };
    Request { force: has("--force"), permissions, ..Request::by_user(action) }
}

fn submit(before: Option<&Instance>, command: &str) -> Result<Admitted, Refusal> {
    let id = InstanceId::new("n", "app");
    admit(before, &id, &Entropy::default(), &request(command), Time(0), &mut Delta::default())
}

fn end_the_run(instance: &mut Instance, report: Report) {
    let ticket = match instance.current().unwrap().run.effects()[0] {
        Effect::Run(ticket) | Effect::Stop { ticket, .. } => ticket,
        Effect::Alarm { .. } | Effect::Suspend(_) => panic!("nothing runs"),
    };
    instance.feed(Event::Task(ticket, report), Time(0), &mut Delta::default());
}

/// `ok` and `fail` end the running plan; anything else is a request.
fn play(history: &[&str]) -> Option<Instance> {
    let failure = Failure { class: Class::Fatal, cause: "why".into(), retry_after: None, is_fresh: false };
    let mut instance = None;
    for step in history {
        match *step {
            "ok" => end_the_run(instance.as_mut()?, Report::Done),
            "fail" => end_the_run(instance.as_mut()?, Report::Failed(failure.clone())),
            command => instance = Some(submit(instance.as_ref(), command).unwrap().instance),
        }
        instance.as_mut()?.advance(true, 100, Time(0), &mut Delta::default());
    }
    instance
}

fn describe(obligation: &Obligation, receipt: u64) -> String {
    let progress = match obligation.progress {
        Progress::Queued { parked: None } => "queued",
        Progress::Queued { parked: Some(_) } => "to resume",
        Progress::Held { .. } => "held",
        Progress::Running { .. } => "running",
        Progress::Failed { standing: Standing::Blocking, .. } => "failed",
        Progress::Failed { standing: Standing::Abandoned, .. } => "abandoned",
        Progress::Failed { standing: Standing::Overtaken, .. } => "overtaken",
    };
    let star = if obligation.requests.contains(&receipt) { "*" } else { "" };
    let pinned = if obligation.pinned.is_some() { " on the old version" } else { "" };
    format!("{}{star} {progress}{pinned}", obligation.work)
}

fn decision(before: Option<&Instance>, command: &str) -> String {
    let Admitted { instance, receipt } = match submit(before, command) {
        Ok(admitted) => admitted,
        Err(refusal) => return format!("refused: {refusal}"),
    };
    let state = instance.head.state().to_string();
    let Some(receipt) = receipt else { return format!("{state:11} nothing to do") };
    let mut parts = Vec::new();
    if let Some(record) = instance.current()
        && let RunState::Stopping(ending) = &record.run.header().state
    {
        let verb = if *ending == Ending::Superseded { "supersede" } else { "cancel" };
        parts.push(format!("{verb} {}", record.work));
    }
    parts.extend(instance.head.obligations.iter().map(|obligation| describe(obligation, receipt)));
    parts.extend(instance.outcome(receipt).map(|outcome| match outcome {
        Outcome::Complete => "-> complete".to_owned(),
        Outcome::Failed(shortfall) => format!("-> failed in {}", shortfall.plan),
        Outcome::Held(shortfall) => format!("-> held behind {}", shortfall.plan),
        Outcome::Unknown => "-> unknown".to_owned(),
    }));
    format!("{state:11} {}", parts.join(", "))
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
    let situations: [(&str, &[&str], &[&str]); 13] = [
        ("there is no instance", &[], &[]),
        ("at rest", &["install", "ok"], &at_rest),
        ("the first deploy runs", &["install"], &[]),
        ("the first deploy has failed", &["install", "fail"], &["trigger deploy"]),
        ("resize runs", &["install", "ok", "update SIZE=x"], &[]),
        ("resize has failed", &["install", "ok", "update SIZE=x", "fail"], &[]),
        (
            "resize has failed, and a backup has completed",
            &["install", "ok", "update SIZE=x", "fail", "trigger backup", "ok"],
            &["update SIZE=x", "trigger resize", "update --prune"],
        ),
        ("a backup has failed", &["install", "ok", "trigger backup", "fail"], &[]),
        ("backup runs, and tune is queued", &["install", "ok", "trigger backup", "update TUNING=x"], &[]),
        ("the upgrade to 2.0.0 runs", &["install", "ok", "upgrade 2.0.0"], &[]),
        (
            "the upgrade to 2.0.0 has failed",
            &["install", "ok", "upgrade 2.0.0", "fail"],
            &["upgrade 1.0.0 --allow-downgrade"],
        ),
        (
            "the failed upgrade was given up",
            &["install", "ok", "upgrade 2.0.0", "fail", "cancel --force"],
            &[],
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

#[test]
fn a_receipt_that_is_no_longer_kept_is_unknown() {
    let mut history = vec!["install", "ok", "trigger backup", "fail"];
    assert!(matches!(play(&history).unwrap().outcome(2), Some(Outcome::Failed(_))));
    history.extend(["trigger tune", "ok"].repeat(40));
    assert_eq!(play(&history).unwrap().outcome(2), Some(Outcome::Unknown));
}
