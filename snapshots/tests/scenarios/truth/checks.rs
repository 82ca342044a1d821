//! A check for upgrades acts on the instance as it is now, and comes to an end.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicIsize, Ordering};
use std::time::Duration;

use phaseline::store::{Commit, Record, StoreError, Table};
use phaseline::{Engine, InstanceId, MemoryCatalog, MemoryStore, Request, Source, State, StepSize, Store};
use phaseline_snapshots::Scenario;
use tokio::time::sleep;

use super::support::*;
use crate::draft::{Draft, draft};

simulated!([check_after_a_downgrade, check_after_a_pinned_downgrade]);

fn db(version: &str) -> Draft {
    draft("db", version).plans("nothing")
}

fn install(id: InstanceId) -> Request {
    Request::install(id, Source::Name("db".into())).auto_upgrade(Some(StepSize::Minor))
}

async fn install_and_follow(s: &mut Scenario) {
    s.offer(db("1.0.0").build());
    succeed(s, "install under minor", install(s.id("db"))).await;
    s.offer(db("1.1.0").build());
    s.check("a check takes 1.1.0").await;
    assert_version(s, "db", "1.1.0").await;
}

async fn check_after_a_downgrade(s: &mut Scenario) {
    install_and_follow(s).await;
    for _ in 0..2 {
        let downgrade = Request::upgrade(s.id("db"), Some(db("1.0.0").into())).allow_downgrade(true);
        succeed(s, "back to 1.0.0, with no pin", downgrade).await;
        s.check("the next check takes 1.1.0 again, and ends").await;
        assert_version(s, "db", "1.1.0").await;
    }
    assert_state(s, "db", State::Converged).await;
}

async fn check_after_a_pinned_downgrade(s: &mut Scenario) {
    install_and_follow(s).await;
    let downgrade = Request::upgrade(s.id("db"), None).version("1.0.0").allow_downgrade(true);
    succeed(s, "back to 1.0.0, pinned", downgrade).await;
    s.check("the next check leaves it there").await;
    assert_version(s, "db", "1.0.0").await;
}

/// A store in which one chosen call takes a minute, as a slow catalog would between two calls.
#[derive(Default)]
struct Stalling {
    store: MemoryStore,
    /// The call that finds this at 1 stalls.
    countdown: AtomicIsize,
}

impl Stalling {
    async fn answer<T>(&self, answer: T) -> T {
        if self.countdown.fetch_sub(1, Ordering::Relaxed) == 1 {
            sleep(Duration::from_secs(60)).await;
        }
        answer
    }
}

#[async_trait::async_trait]
impl Store for Stalling {
    async fn commit(&self, commit: Commit) -> Result<(), StoreError> {
        self.answer(self.store.commit(commit).await).await
    }

    async fn read(&self, owner: &str, tables: &[Table]) -> Result<Vec<Record>, StoreError> {
        self.answer(self.store.read(owner, tables).await).await
    }

    async fn owners(&self, table: Table, from: &str, limit: usize) -> Result<Vec<String>, StoreError> {
        self.answer(self.store.owners(table, from, limit).await).await
    }
}

/// Stalls a check at one of its calls to the store, and changes the policy meanwhile. It gives the
/// version once that is acknowledged and the version in the end, or `None` if there is no such call.
async fn race(call: isize, change: fn(Request) -> Request) -> Option<(String, String)> {
    let id = InstanceId::new("test", "db");
    let store = Arc::new(Stalling::default());
    let catalog = MemoryCatalog::new();
    let engine = Engine::builder(store.clone()).catalog(catalog.clone()).start().await.unwrap();
    let version = async || engine.status(&id).await.unwrap().operator_version;
    catalog.add(db("1.0.0").build());
    engine.submit(install(id.clone())).await.unwrap().wait().await.unwrap();
    catalog.add(db("1.1.0").build());

    store.countdown.store(call, Ordering::Relaxed);
    let check = async { engine.check_upgrades(None).await.unwrap().wait().await.unwrap() };
    let meanwhile = async {
        sleep(Duration::from_secs(1)).await;
        if store.countdown.load(Ordering::Relaxed) > 0 {
            return None;
        }
        // A pin is refused if the check has already moved the instance past it.
        _ = engine.submit(change(Request::set_policy(id.clone()))).await;
        Some(version().await)
    };
    let (_, acknowledged) = futures::join!(check, meanwhile);
    Some((acknowledged?, version().await))
}

async fn races(change: fn(Request) -> Request) -> String {
    let mut outcomes = BTreeSet::new();
    for call in 1.. {
        let Some((acknowledged, last)) = race(call, change).await else { break };
        assert_eq!(acknowledged, last, "a check that stalled at call {call} overruled the policy");
        outcomes.insert(last);
    }
    assert!(outcomes.contains("1.0.0"), "the policy never came first");
    let lines = outcomes.iter().map(|version| format!("= it is answered on {version}, where db stays\n"));
    lines.collect()
}

#[tokio::test(start_paused = true)]
async fn a_pin_holds_against_a_check_that_is_under_way() {
    let pin = races(|policy| policy.version("1.0.0")).await;
    let never = races(|policy| policy.auto_upgrade(None)).await;
    let transcript = format!(
        "# a check stalls at each point in turn, and a pin arrives\n{pin}\n\
         # the same with --auto-upgrade never\n{never}"
    );
    crate::snapshot("pin_during_a_check", &transcript);
}
