//! Every query, every field of its answer, and the keys of its JSON.

use std::time::{Duration, SystemTime};

use futures::StreamExt;
use phaseline::preview::{Action, Difference, Drift, Drifted, Foreseen, Preview};
use phaseline::simulation::SimulatedCluster;
use phaseline::status::{
    InstanceStatus, PhaseStatus, PlanOutline, PolicyStatus, RunStatus, RunSummary, Span, StepStatus,
    TaskStatus, Timeline,
};
use phaseline::{
    Cause, Cluster, Engine, Error, Filter, MemoryStore, News, Notice, ObjectRef, Page, RefusalKind, Request,
    Status, Unhealthy,
};
use serde_json::json;

use crate::packages::{config_map, db, has_keys, history, id, installed, run, script, shop, simulated};

#[tokio::test(start_paused = true)]
async fn a_status_goes_down_to_the_tasks() {
    let (engine, _) = simulated().await;
    run(&engine, Request::install(id("shop"), shop("1.0.0")).offer(db("1.0.0"))).await.unwrap();
    let child = engine.status(&id("shop-db")).await.unwrap();
    assert_eq!(child.parent.as_deref(), Some("shop"));
    assert_eq!(child.app_version.as_deref(), Some("16.0.0"));

    let status: InstanceStatus = engine.status(&id("shop")).await.unwrap();
    has_keys(
        &status,
        "instance namespace operator operatorVersion appVersion parent children uninstalling queued owed
         pendingVersions policy leftoverObjects leftoverChildren run",
    );
    assert_eq!(engine.instances(Some("test")).await.unwrap(), [status.clone(), child]);
    assert_eq!(
        [status.instance, status.namespace, status.operator, status.operator_version],
        ["shop", "test", "shop", "1.0.0"]
    );
    assert_eq!([status.app_version, status.parent, status.owed], [None::<String>, None, None]);
    assert_eq!(status.children, ["shop-db"]);
    assert_eq!([status.queued, status.pending_versions, status.leftover_children], [[""; 0]; 3]);
    assert!(!status.uninstalling && status.leftover_objects.is_empty());

    has_keys(&status.policy, "version appVersion channel autoUpgrade");
    let PolicyStatus { version, app_version, channel, auto_upgrade, .. } = status.policy;
    assert_eq!([version, app_version, channel], [None::<String>, None, None]);
    assert_eq!(auto_upgrade, None);

    let run: RunStatus = status.run.unwrap();
    has_keys(&run, "id plan status cause message strategy startedAt updatedAt warnings phases");
    assert_eq!((run.id, run.status, run.cause, run.message), (1_u64, Status::Complete, Cause::Install, None));
    assert_eq!([run.plan, run.strategy], ["deploy", "serial"]);
    assert!(run.started_at <= run.updated_at && run.warnings.is_empty());
    assert_eq!(json!(run.started_at), run.started_at.to_string());
    assert!(run.started_at.to_string().ends_with('Z'));
    assert!(SystemTime::from(run.started_at) > SystemTime::UNIX_EPOCH);

    has_keys(&run.phases[0], "name status strategy steps");
    let PhaseStatus { name, status, strategy, steps, .. } = run.phases[0].clone();
    assert_eq!((name.as_str(), status, strategy.as_str()), ("main", Status::Complete, "serial"));

    has_keys(&steps[0], "name status message attempts tasks");
    let StepStatus { name, status, message, attempts, tasks, .. } = steps[0].clone();
    assert_eq!((name.as_str(), status, message, attempts), ("step", Status::Complete, None::<String>, 1_u32));

    has_keys(&tasks[0], "name status child");
    let TaskStatus { name, status, message, child, .. } = tasks[0].clone();
    assert_eq!((name.as_str(), status, message), ("only", Status::Complete, None::<String>));
    assert_eq!(child.as_deref(), Some("shop-db"));
}

#[tokio::test(start_paused = true)]
async fn plans_values_and_objects_are_listed() {
    let (engine, _) = installed().await;
    let plans = engine.plans(&id("db")).await.unwrap();
    assert_eq!(
        plans.iter().map(|plan| &plan.name).collect::<Vec<_>>(),
        ["backup", "cleanup", "deploy", "hang"]
    );
    has_keys(&plans[0], "name strategy phases");
    let PlanOutline { strategy, phases, .. } = &plans[0];
    assert_eq!((strategy.as_str(), phases[0].status), ("serial", Status::NeverRun));

    assert_eq!(json!(engine.params(&id("db")).await.unwrap()), json!({"SETTINGS": "settings", "SIZE": "1"}));
    let objects = engine.objects(&id("db")).await.unwrap();
    assert_eq!(objects.iter().map(|it| &it.name).collect::<Vec<_>>(), ["db-settings", "db-data", "db-web"]);
    let missing = engine.status(&id("nobody")).await;
    assert!(matches!(missing, Err(Error::Refused(refusal)) if refusal.kind == RefusalKind::NoInstance));
}

#[tokio::test(start_paused = true)]
async fn a_history_has_a_limit_and_the_times_of_its_steps() {
    let builder = Engine::builder(MemoryStore::new()).cluster(SimulatedCluster::new());
    let engine = builder.history_limit(2).max_tasks(4, 2).start().await.unwrap();
    run(&engine, Request::install(id("db"), db("1.0.0"))).await.unwrap();
    run(&engine, Request::update(id("db")).set("SIZE", "2")).await.unwrap();
    run(&engine, Request::trigger(id("db"), "backup")).await.unwrap();
    assert_eq!(history(&engine, "db").await, ["deploy COMPLETE", "backup COMPLETE"]);

    let keys = "id plan status cause message operatorVersion appVersion startedAt finishedAt";
    let timeline = engine.timelines(&id("db")).await.unwrap().remove(0);
    has_keys(&timeline, &format!("{keys} steps"));
    let Timeline { run, steps, .. } = timeline;
    has_keys(&run, keys);
    let RunSummary { id, plan, status, cause, message, operator_version, app_version, .. } = run;
    assert_eq!((id, status, cause, message), (2_u64, Status::Complete, Cause::Update, None::<String>));
    assert_eq!([plan, operator_version, app_version.unwrap()], ["deploy", "1.0.0", "16.0.0"]);
    assert!(Some(run.started_at) <= run.finished_at);

    has_keys(&steps[0], "phase step status attempts startedAt retriedAt finishedAt critical children");
    let Span {
        phase, step, status, attempts, started_at, retried_at, finished_at, critical, children, ..
    } = steps[0].clone();
    assert_eq!([phase, step], ["main", "all"]);
    assert_eq!((status, attempts, retried_at, critical), (Status::Complete, 1_u32, None, true));
    assert!(Some(started_at) <= finished_at && children.is_empty());
}

#[tokio::test(start_paused = true)]
async fn lists_have_filters_and_pages() {
    let (engine, cluster) = installed().await;
    run(&engine, Request::install(id("other"), db("1.0.0"))).await.unwrap();
    let filter = Filter::new().namespace("test").operator("db").status(Status::Complete).limit(1);
    let first = engine.list(&filter).await.unwrap();
    assert_eq!(json!(first)["items"][0]["instance"], "db");
    assert!(json!(first)["next"].is_string());
    let Page { items, next, .. } = engine.list(&filter.after(first.next.unwrap())).await.unwrap();
    assert_eq!((items[0].instance.as_str(), next), ("other", None));

    // The filter `status` speaks of the latest run, whichever plan that ran.
    cluster.script(script("pods: [{image: dump, outcome: fail}]"));
    run(&engine, Request::trigger(id("db"), "backup")).await.unwrap_err();
    let query =
        json!({"namespace": "test", "operator": "db", "status": "FATAL_ERROR", "after": null, "limit": 5});
    let failed: Filter = serde_json::from_value(query).unwrap();
    assert_eq!(engine.list(&failed).await.unwrap().items.len(), 1);
    let runs = engine.runs(&id("db"), &failed).await.unwrap().items;
    assert_eq!(runs.iter().map(|run| &run.plan).collect::<Vec<_>>(), ["backup"]);
}

#[tokio::test(start_paused = true)]
async fn notices_and_changes_tell_what_happens() {
    let (engine, _) = simulated().await;
    let mut notices = engine.notices();
    let stream = engine.notices().into_stream();
    let mut changes = engine.changes();
    run(&engine, Request::install(id("shop"), shop("1.0.0")).offer(db("1.0.0"))).await.unwrap();
    run(&engine, Request::uninstall(id("shop"))).await.unwrap();
    assert_eq!(changes.next().await, Some(id("shop")));

    let first = notices.next().await.unwrap();
    assert_eq!(std::pin::pin!(stream).next().await.as_ref(), Some(&first));
    let rest: Vec<Notice> = std::iter::from_fn(|| notices.try_next()).collect();
    assert_eq!(notices.missed(), 0_u64);
    assert!(rest.iter().all(|notice| notice.concerns(&id("shop"))));
    assert!(rest.iter().any(|notice| notice.news == News::Removed(config_map("shop-db-settings"))));

    let notice = rest.iter().find(|notice| notice.to_string() == "shop-db deploy COMPLETE").unwrap();
    has_keys(notice, "at instance ancestors run path news");
    assert_eq!(json!(notice.news)["transition"]["status"], "COMPLETE");
    let Notice { at, instance, ancestors, run, path, news, .. } = notice.clone();
    assert!(at >= first.at);
    assert_eq!((instance, run), (id("shop-db"), 1_u64));
    assert_eq!([ancestors, path], [["shop"], ["deploy"]]);
    assert!(matches!(news, News::Transition { status: Status::Complete, message: None, .. }));

    engine.shutdown().await;
    assert!(changes.collect::<Vec<_>>().await.contains(&id("shop-db")));
}

#[tokio::test(start_paused = true)]
async fn a_preview_changes_nothing() {
    let (engine, _) = installed().await;
    let state = engine.export().await.unwrap();
    let preview =
        engine.preview(Request::update(id("db")).set("SIZE", "2").set("SETTINGS", "new")).await.unwrap();
    assert_eq!(engine.export().await.unwrap(), state);
    has_keys(&preview, "runs changes kept leftoverObjects leftoverChildren warnings failure");
    let Preview { runs, changes, kept, leftover_objects, leftover_children, warnings, failure, .. } = preview;
    assert!(kept.is_empty() && leftover_children.is_empty() && warnings.is_empty() && failure.is_none());
    assert_eq!(leftover_objects, [config_map("db-settings")]);

    has_keys(&runs[0], "instance plan reason");
    let Foreseen { instance, plan, reason, .. } = &runs[0];
    assert_eq!([instance, plan], ["db", "deploy"]);
    assert!(reason.contains("SIZE"));

    let change = changes.into_iter().find(|change| change.object.name == "db-web").unwrap();
    has_keys(&change, "instance apiVersion kind namespace name action restarts before after");
    let Difference { instance, action, restarts, before, after, .. } = change;
    assert_eq!((instance.as_str(), action, restarts), ("db", Action::Change, false));
    assert_eq!(before.unwrap()["spec"]["replicas"], 1);
    assert_eq!(after.unwrap()["spec"]["replicas"], 2);
}

#[tokio::test(start_paused = true)]
async fn drift_and_health_show_what_others_have_done() {
    let (engine, cluster) = installed().await;
    assert_eq!(engine.drift(&id("db")).await.unwrap(), []);
    assert_eq!(engine.unhealthy(&id("db")).await.unwrap(), []);
    cluster.patch(&config_map("db-settings"), &json!({"data": {"size": "9"}})).await.unwrap();
    let web = ObjectRef::new("apps/v1", "Deployment", Some("test"), "db-web");
    let live = cluster.get(&web).await.unwrap().unwrap();
    cluster.delete(&web, live["metadata"]["uid"].as_str().unwrap(), None).await.unwrap();

    let found = engine.drift(&id("db")).await.unwrap();
    assert_eq!(found.iter().map(|it| it.drift).collect::<Vec<_>>(), [Drifted::Edited, Drifted::Deleted]);
    has_keys(&found[0], "apiVersion kind namespace name drift applied live");
    let Drift { object, applied, live, .. } = found[0].clone();
    assert_eq!(object, config_map("db-settings"));
    assert_eq!(applied.unwrap()["data"]["size"], "1");
    assert_eq!(live.unwrap()["data"]["size"], "9");

    let Unhealthy { object, reason, .. } = engine.unhealthy(&id("db")).await.unwrap().remove(0);
    assert_eq!(object, web);
    assert!(reason.contains("missing"));
}

#[tokio::test(start_paused = true)]
async fn an_export_moves_to_another_store_and_starts_nothing() {
    let (old, cluster) = installed().await;
    old.submit(Request::trigger(id("db"), "backup").deferred(true)).await.unwrap();
    let export = old.export().await.unwrap();
    let new = Engine::builder(MemoryStore::new()).cluster(cluster).start().await.unwrap();
    assert_eq!(new.import(&export).await.unwrap(), 1_usize);
    assert_eq!(new.import(&export).await.unwrap(), 1_usize);
    tokio::time::sleep(Duration::from_secs(60)).await;
    assert_eq!(new.status(&id("db")).await.unwrap(), old.status(&id("db")).await.unwrap());

    new.settle(&id("db")).await.unwrap();
    assert_eq!(history(&new, "db").await, ["deploy COMPLETE", "backup COMPLETE"]);
    assert!(matches!(new.import(&export).await, Err(Error::Refused(_))));
}
