//! The traits, variants and names of the public types.

use std::fmt::{Debug, Display};
use std::hash::Hash;
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::sync::Arc;
use std::time::Duration;

use phaseline::catalog::{Entry, Found, Index, Tarball};
use phaseline::cluster::{Applied, ClusterError, ClusterErrorKind, Scope, Served, WATCHED_LABEL, WatchEvent};
use phaseline::preview::{Action, Difference, Drift, Drifted, Foreseen, Preview};
use phaseline::simulation::{Script, SimulatedCluster};
use phaseline::status::{
    InstanceStatus, PhaseStatus, PlanOutline, PolicyStatus, RunStatus, RunSummary, Span, StepStatus,
    TaskStatus, Timeline, Timestamp,
};
use phaseline::store::{Commit, Record, StoreError, Table, Write};
use phaseline::upgrades::{Change, Check, Checked, ChildChange, Explanation, PlannedRun, Proposal};
use phaseline::{
    Builder, Cause, Changes, Cluster, Completion, Engine, Error, Filter, InstanceId, MemoryCatalog,
    MemoryStore, News, Notice, Notices, ObjectRef, Package, Page, Problem, Receipt, Refusal, RefusalKind,
    Request, SledStore, Source, Status, StepSize, Store, TaskContext, TaskError, Unhealthy,
};
use phaseline_kube::controller::Controller;
use phaseline_kube::{ClusterStore, Election, KubeCluster, Lease};
use phaseline_snapshots::Scenario;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::json;

use crate::packages::{config_map, db, has_keys, id};

/// Compiles only if each type has these bounds, and can be shared between threads.
macro_rules! implement {
    ($($kind:ty),+ => $($bounds:tt)+) => {
        const _: () = {
            const fn check<T: Send + Sync + Unpin + 'static + $($bounds)+>() {}
            $(check::<$kind>();)+
        };
    };
}

implement!(Builder, Check, Notices, TaskContext, Election, Scenario => Sized);
implement!(Engine, MemoryCatalog, MemoryStore, SimulatedCluster, KubeCluster, Lease, Controller => Clone);
implement!(Completion, Filter, MemoryCatalog, MemoryStore, Preview, Script, SimulatedCluster => Default);
implement!(Checked, Receipt => Debug);
implement!(Applied, Commit, Completion, Filter, Found, Index, Request, Script, Source, Tarball => Clone + Debug);
implement!(WatchEvent, Write => Clone + Debug);
implement!(ClusterError, Package, Record, Served, StoreError, Unhealthy => Clone + Debug + Eq);
implement!(Action, Cause, ClusterErrorKind, Drifted, RefusalKind => Copy + Debug + Eq);
implement!(InstanceId, ObjectRef, Problem, Scope, StepSize, Table, Timestamp => Clone + Debug + Ord);
implement!(InstanceId, Status, Table => Hash);
implement!(Status, StepSize, Table, Timestamp => Copy);
implement!(Status, StepSize => FromStr);
implement!(Action, Cause, Drifted, InstanceId, Notice, ObjectRef, Status, StepSize, Timestamp => Display);
implement!(Filter, Script => DeserializeOwned);
implement!(Page<InstanceStatus>, Page<RunSummary> => Clone + Debug + Serialize);
implement!(Difference, Drift, Preview => Clone + Debug + PartialEq + Serialize + DeserializeOwned + UnwindSafe);
implement!(
    Action, Cause, Change, ChildChange, Drifted, Entry, Explanation, Foreseen, InstanceId, InstanceStatus, News,
    Notice, ObjectRef, PhaseStatus, PlanOutline, PlannedRun, PolicyStatus, Problem, Proposal, RunStatus,
    RunSummary, Span, Status, StepSize, StepStatus, TaskStatus, Timeline, Timestamp
    => Clone + Debug + Eq + Serialize + DeserializeOwned + UnwindSafe + RefUnwindSafe
);
implement!(
    ClusterError, Error, Problem, Refusal, StoreError, TaskError
    => Clone + std::error::Error + UnwindSafe + RefUnwindSafe
);
implement!(Error => From<Refusal> + From<StoreError> + From<ClusterError>);
implement!(TaskError => From<ClusterError> + From<Problem>);
implement!(Changes => futures::Stream<Item = InstanceId>);
implement!(MemoryStore, SledStore, ClusterStore, Arc<MemoryStore>, Arc<dyn Store> => Store);
implement!(SimulatedCluster, KubeCluster => Cluster);

/// Compiles only if the futures can be spawned on a runtime of several threads.
fn _futures_are_send(
    engine: &Engine,
    builder: Builder,
    receipt: Receipt,
    check: Check,
    mut notices: Notices,
) {
    fn send(_: impl Future + Send) {}
    let id = id("db");
    send(builder.start());
    send(receipt.wait());
    send(check.wait());
    send(notices.next());
    send(engine.submit(Request::update(id.clone())));
    send(engine.preview(Request::update(id.clone())));
    send(engine.receipt(&id, "key"));
    send(engine.resume());
    send(engine.unfinished());
    send(engine.settle(&id));
    send(engine.wait_for_run(&id, 1));
    send(engine.gc());
    send(engine.store_failure());
    send(engine.drain(Duration::ZERO));
    send(engine.shutdown());
    send(engine.status(&id));
    send(engine.instances(None));
    send(engine.list(&Filter::new()));
    send(engine.runs(&id, &Filter::new()));
    send(engine.plans(&id));
    send(engine.history(&id));
    send(engine.timelines(&id));
    send(engine.params(&id));
    send(engine.objects(&id));
    send(engine.unhealthy(&id));
    send(engine.drift(&id));
    send(engine.export());
    send(engine.import(""));
    send(engine.check_upgrades(None));
    send(engine.proposals(None));
    send(engine.explain(&id));
}

#[track_caller]
fn are_named<T: Display + Serialize>(variants: &[T], names: &str) {
    let names: Vec<_> = names.split(' ').collect();
    assert_eq!(variants.iter().map(T::to_string).collect::<Vec<_>>(), names);
    assert_eq!(json!(variants), json!(names));
}

#[test]
fn variants_keep_their_names() {
    use Status::{Cancelled, Complete, Error, FatalError, InProgress, NeverRun, Pending};
    are_named(
        &[NeverRun, Pending, InProgress, Error, FatalError, Complete, Cancelled],
        "NEVER_RUN PENDING IN_PROGRESS ERROR FATAL_ERROR COMPLETE CANCELLED",
    );
    are_named(
        &[Cause::Install, Cause::Update, Cause::Upgrade, Cause::Trigger, Cause::Uninstall],
        "install update upgrade trigger uninstall",
    );
    are_named(
        &[Action::Create, Action::Change, Action::Replace, Action::Delete],
        "create change replace delete",
    );
    are_named(&[Drifted::Edited, Drifted::Deleted, Drifted::Unmarked], "edited deleted unmarked");
    assert_eq!("FATAL_ERROR".parse::<Status>().ok(), Some(FatalError));
}

#[test]
fn there_are_exactly_three_sizes_of_step() {
    let rank = |size| match size {
        StepSize::Patch => 0,
        StepSize::Minor => 1,
        StepSize::Major => 2,
    };
    let sizes = [StepSize::Patch, StepSize::Minor, StepSize::Major];
    are_named(&sizes, "patch minor major");
    assert!(sizes.is_sorted());
    assert_eq!(rank("minor".parse().unwrap()), 1);
}

#[test]
fn tables_keep_their_names() {
    for (table, name) in [
        (Table::Package, "package"),
        (Table::Instance, "instance"),
        (Table::Active, "active"),
        (Table::Related, "related"),
        (Table::Run, "run"),
        (Table::Step, "step"),
        (Table::Task, "task"),
        (Table::Object, "object"),
        (Table::Pipe, "pipe"),
        (Table::History, "history"),
        (Table::Simulated, "simulated"),
    ] {
        assert_eq!(table.name(), name);
        assert_eq!(Table::named(name), Some(table));
        assert!(Table::ALL.contains(&table));
    }
    assert_eq!(Table::named("unheard-of"), None);
}

#[test]
fn instances_and_objects_have_names() {
    let InstanceId { namespace, name, .. } = id("db").sibling("cache");
    assert_eq!([namespace, name], ["test", "cache"]);
    assert_eq!(id("db").to_string(), "test/db");
    has_keys(&id("db"), "namespace name");

    let manifest =
        json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "a", "namespace": "test"}});
    let object = ObjectRef::of(&manifest);
    assert_eq!(object, config_map("a"));
    has_keys(&object, "apiVersion kind namespace name");
    let Scope { api_version, kind, namespace, .. } = Scope::of(&object);
    assert_eq!((api_version, kind, namespace), (object.api_version, object.kind, object.namespace));
    assert_eq!(object.name, "a");
    assert_eq!(WATCHED_LABEL, ("heritage", "kudo"));
}

#[test]
fn a_package_is_known_by_its_text() {
    let package = Package::from_files([("operator.yaml", "name: a\r\n"), ("README.md", "no part of it")]);
    assert_eq!(package.files().collect::<Vec<_>>(), [("operator.yaml", "name: a\n")]);
    assert_eq!(package.digest(), "fa1833746d09bf589960651e6ba8c9cadf4c2cac4996be9ef56e8d1f9908e49e");
    assert!(matches!(Source::from(package.clone()), Source::Package(same) if same == package));
    assert!(matches!(Source::from(Path::new("db")), Source::Path(path) if path == Path::new("db")));
    assert!(matches!(Source::Path(PathBuf::new()).clone(), Source::Path(_)));
}

#[test]
fn a_request_shows_no_value_and_no_url() {
    let source = Source::Url("https://ann:hunter2@packages.invalid/db.tgz".into());
    let shown =
        format!("{:?}", Request::install(id("db"), source).set("PASSWORD", "hunter2").offer(db("1.0.0")));
    assert!(shown.contains("PASSWORD") && !shown.contains("hunter2"), "{shown}");
}

#[test]
fn errors_convert_and_show_their_causes() {
    for kind in [
        ClusterErrorKind::Outage,
        ClusterErrorKind::Conflict,
        ClusterErrorKind::MayClear,
        ClusterErrorKind::Fatal,
    ] {
        let mut error = ClusterError::new(kind, "no way");
        assert_eq!(error, ClusterError::new(kind, String::from("no way")));
        assert_eq!((error.kind, error.message.as_str(), error.retry_after), (kind, "no way", None));
        error.retry_after = Some(Duration::from_secs(1));
        assert_eq!(TaskError::from(error.clone()).to_string(), "no way");
        assert!(matches!(Error::from(error.clone()), Error::Cluster(same) if same == error));
    }
    for error in [
        StoreError::Unavailable("7".into()),
        StoreError::Damaged("7".into()),
        StoreError::TooLarge("7".into()),
        StoreError::NewerFormat(7),
    ] {
        assert!(error.to_string().contains('7'));
        assert!(matches!(Error::from(error.clone()), Error::Store(same) if same == error));
    }
    for error in [TaskError::outage("why"), TaskError::may_clear("why"), TaskError::fatal("why")] {
        assert_eq!(error.retry_after(Duration::from_secs(1)).to_string(), "why");
    }
    let problem = Script::from_yaml("faults.yaml", "unheard-of: 1").unwrap_err();
    assert!(TaskError::from(problem).to_string().contains("faults.yaml"));
    assert_ne!(RefusalKind::Other, RefusalKind::NoInstance);
}
