//! `plan cancel --force` on an upgrade that needs a window.

use std::sync::Arc;

use phaseline_plans::compile::{AnyKind, compile};
use phaseline_plans::instance::{Action, Delta, Entropy, Instance, Refusal, Request, State, admit};
use phaseline_plans::names::InstanceId;
use phaseline_plans::package::Package;
use phaseline_plans::run::{Effect, Event, Report};
use phaseline_plans::spec::{Edit, Tree};
use phaseline_plans::time::Time;
use phaseline_plans::unattended::UnattendedTexts;
use phaseline_plans::version::PolicyEdit;

const HOUR: u64 = 3_600_000;

/// The window is open from 02:00 to 03:00.
const WINDOW: &str = "0 2 * * *=1h";
const OPEN: Time = Time(26 * HOUR);
const CLOSED: Time = Time(12 * HOUR);
const CLOSED_AGAIN: Time = Time(36 * HOUR);

const TASKS_AND_PLANS: &str = "
tasks: [{name: work, kind: Dummy, spec: {done: true}}]
plans:
  deploy: {phases: [{name: main, steps: [{name: work, tasks: [work]}]}]}
  update: {phases: [{name: main, steps: [{name: work, tasks: [work]}]}]}
  upgrade: {disruptive: true, phases: [{name: main, steps: [{name: work, tasks: [work]}]}]}
";

fn package(version: &str) -> Arc<Tree> {
    let operator =
        format!("apiVersion: phaseline.dev/v1\nname: db\noperatorVersion: {version}{TASKS_AND_PLANS}");
    let files =
        [("operator.yaml", operator.as_str()), ("params.yaml", "parameters: [{name: SIZE, default: small}]")];
    Arc::new(Tree::leaf(Arc::new(compile(&Package::from_files(files), &AnyKind).unwrap())))
}

fn change(tree: Option<Arc<Tree>>, edit: Edit) -> Request {
    Request::by_user(Action::Change {
        tree,
        edit,
        catalogs: Vec::new(),
        allow_downgrade: false,
        prune: false,
        policy: PolicyEdit::default(),
        after: None,
    })
}

fn upgrade(version: &str) -> Request {
    change(Some(package(version)), Edit::default())
}

fn update() -> Request {
    change(None, Edit { set: [("SIZE".into(), "large".into())].into(), ..Edit::default() })
}

fn cancel() -> Request {
    Request::by_user(Action::Cancel)
}

fn forced_cancel() -> Request {
    Request { force: true, ..cancel() }
}

/// An instance, and the plans that it has completed.
struct Db {
    instance: Instance,
    completed: Vec<String>,
}

impl Db {
    /// It has converged on 1.0.0, and its upgrade to 2.0.0 waits for the window.
    fn with_a_waiting_upgrade() -> Self {
        let windows = UnattendedTexts { windows: Some(vec![WINDOW.into()]), ..UnattendedTexts::default() };
        let install = Request::by_user(Action::Install {
            tree: package("1.0.0"),
            edit: Edit::default(),
            catalogs: Vec::new(),
            policy: PolicyEdit { unattended: windows.check().unwrap(), ..PolicyEdit::default() },
            create_namespace: false,
        });
        let id = InstanceId::new("data", "db");
        let admitted =
            admit(None, &id, &Entropy::default(), &install, CLOSED, &mut Delta::default()).unwrap();
        let mut db = Self { instance: admitted.instance, completed: Vec::new() };
        db.work(CLOSED);
        db.ask(upgrade("2.0.0"), CLOSED).unwrap();
        db.work(CLOSED);
        assert_eq!(db.completed, ["deploy"]);
        db
    }

    fn ask(&mut self, request: Request, now: Time) -> Result<(), Refusal> {
        let before = &self.instance;
        let admitted =
            admit(Some(before), &before.head.id, &Entropy::default(), &request, now, &mut Delta::default())?;
        self.instance = admitted.instance;
        Ok(())
    }

    fn start_what_may_start(&mut self, now: Time) {
        self.instance.advance(true, 10, now, &mut Delta::default());
    }

    /// Takes every run to its end, until nothing more may start.
    fn work(&mut self, now: Time) {
        self.start_what_may_start(now);
        while let Some(record) = self.instance.current() {
            let event = match record.run.effects()[..] {
                [Effect::Run(ticket)] => {
                    self.completed.push(record.work.to_string());
                    Event::Task(ticket, Report::Done)
                }
                [Effect::Stop { ticket, .. }] => Event::Task(ticket, Report::Stopped),
                ref other => panic!("a run of one task calls for {other:?}"),
            };
            self.instance.feed(event, now, &mut Delta::default());
            self.start_what_may_start(now);
        }
    }

    fn state(&self) -> State {
        self.instance.head.state()
    }
}

fn not_started() -> Result<(), Refusal> {
    Err(Refusal::UpgradeNotStarted("db".into()))
}

#[test]
fn an_upgrade_that_only_waits_is_not_abandoned_and_a_later_update_waits_for_it() {
    let mut db = Db::with_a_waiting_upgrade();
    assert_eq!(db.ask(forced_cancel(), CLOSED), not_started());

    db.ask(update(), CLOSED).unwrap();
    db.work(CLOSED);
    assert_eq!(db.state(), State::InProgress);

    db.work(OPEN);
    assert_eq!(db.completed, ["deploy", "upgrade", "update"]);
    assert_eq!(db.state(), State::Converged);
}

#[test]
fn a_plain_cancel_does_not_count_as_a_start() {
    let mut db = Db::with_a_waiting_upgrade();
    db.ask(cancel(), CLOSED).unwrap();
    assert_eq!(db.state(), State::Failed);
    assert_eq!(db.ask(forced_cancel(), CLOSED), not_started());
}

#[test]
fn a_rollback_takes_the_waiting_upgrade_back() {
    let mut db = Db::with_a_waiting_upgrade();
    let target = db.instance.converged().unwrap();
    db.ask(Request::by_user(Action::Rollback { target, skip_undo: false, prune: false }), CLOSED).unwrap();
    db.work(CLOSED);
    assert_eq!(db.completed, ["deploy", "deploy"]);
    assert_eq!(db.state(), State::Converged);
    assert_eq!(db.instance.head.spec().tree, package("1.0.0"));
}

#[test]
fn an_upgrade_that_has_started_can_be_abandoned() {
    let mut db = Db::with_a_waiting_upgrade();
    db.start_what_may_start(OPEN);
    db.ask(forced_cancel(), OPEN).unwrap();
    db.work(OPEN);
    assert_eq!(db.state(), State::Failed);

    db.ask(update(), OPEN).unwrap();
    db.work(OPEN);
    assert_eq!(db.completed, ["deploy", "update"]);
    assert_eq!(db.state(), State::Converged);
}

#[test]
fn the_start_of_an_upgrade_to_another_version_does_not_count() {
    let mut db = Db::with_a_waiting_upgrade();
    db.start_what_may_start(OPEN);
    db.ask(cancel(), OPEN).unwrap();
    db.work(OPEN);

    db.ask(upgrade("3.0.0"), CLOSED_AGAIN).unwrap();
    db.work(CLOSED_AGAIN);
    assert_eq!(db.ask(forced_cancel(), CLOSED_AGAIN), not_started());
}
