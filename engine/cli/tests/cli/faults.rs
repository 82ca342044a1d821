//! A real API server behind a network that fails.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use futures::future::try_join_all;
use phaseline::{Engine, InstanceId, Receipt, Request, SledStore};
use phaseline_kube::KubeCluster;

use crate::crashes::write_family;
use crate::proxy::{Harm, Proxy};
use crate::user::{User, eventually};

#[test]
#[ignore = "needs the test bed"]
fn plans_finish_through_resets_hangs_throttling_errors_and_expired_watches() {
    let mut harms = [Harm::Reset, Harm::LostReply, Harm::TooMany, Harm::Status(500), Harm::Status(503)]
        .into_iter()
        .cycle();
    let mut dice = fastrand::Rng::with_seed(1);
    let mut has_hung = false;
    let mut watches = 0;
    let proxy = Proxy::start(move |request| {
        if request.contains("watch=true") {
            watches += 1;
            (watches % 2 == 1).then_some(Harm::Expired)
        } else if request.starts_with("PATCH")
            && request.contains("/deployments/")
            && !std::mem::replace(&mut has_hung, true)
        {
            Some(Harm::Hang)
        } else {
            (dice.u8(..5) == 0).then(|| harms.next().unwrap())
        }
    });
    let direct = User::on_the_bed();
    let mut user = User::new();
    user.write(".kube/config", proxy.kubeconfig());
    user.options = vec!["-n".into(), direct.namespace().into()];
    write_family(&user);
    user.ok("package new app");
    for line in ["install ./top --instance top", "install ./app --instance app"] {
        user.ok(&format!("{line} --create-namespace --timeout 5m"));
    }
    user.ok("update --instance top -p V=1 --timeout 5m");
    assert_eq!(
        direct.kubectl("get configmaps -l kudo.dev/operator=leaf -o jsonpath={.items[*].data.v}"),
        "1 1"
    );
    assert_eq!(user.history("top-left-leaf"), ["deploy COMPLETE"; 2]);
    for name in ["top", "app"] {
        user.ok(&format!("uninstall --instance {name} --timeout 5m"));
    }
    assert_eq!(direct.kubectl("get all,configmaps,secrets -l heritage=kudo -o name"), "");

    let log = proxy.take_log();
    println!("{} of {} requests were spoilt", log.iter().flatten().count(), log.len());
    assert_eq!(BTreeSet::from_iter(log.into_iter().flatten()).len(), 7);
}

#[test]
#[ignore = "needs the test bed"]
fn a_minute_without_the_server_causes_no_storm_among_1000_instances() {
    const INSTANCES: usize = 1000;
    let user = User::on_the_bed();
    let is_gone = Arc::new(AtomicBool::new(false));
    let switch = is_gone.clone();
    let proxy = Proxy::start(move |_| switch.load(Ordering::Relaxed).then_some(Harm::Reset));
    write_family(&user);
    user.kubectl(&format!("create namespace {}", user.namespace()));

    let runtime = tokio::runtime::Runtime::new().unwrap();
    let (_engine, receipts) = runtime.block_on(async {
        let mut config = kube::Config::new(proxy.url.parse().unwrap());
        config.default_retry = false;
        let builder = Engine::builder(SledStore::open(user.path("state")).unwrap());
        let engine = builder.cluster(KubeCluster::new(config.try_into().unwrap())).start().await.unwrap();
        let install = |n| {
            Request::install(InstanceId::new(user.namespace(), format!("i{n}")), &*user.path("leaf"))
                .deferred(true)
        };
        let receipts = try_join_all((0..INSTANCES).map(|n| engine.submit(install(n)))).await.unwrap();
        (engine, receipts)
    });
    let all = runtime.spawn(try_join_all(receipts.into_iter().map(Receipt::wait)));
    eventually(|| proxy.take_log().iter().len() > 20, true);
    is_gone.store(true, Ordering::Relaxed);
    proxy.cut();
    std::thread::sleep(Duration::from_secs(60));
    assert!(!all.is_finished());
    is_gone.store(false, Ordering::Relaxed);

    let back = Instant::now();
    let during = proxy.take_log().into_iter().flatten().count();
    runtime.block_on(all).unwrap().unwrap();
    println!("{during} requests during the outage; all was complete {:.0?} after it", back.elapsed());
    assert!(during < 2 * INSTANCES, "{during}");
    assert_eq!(user.kubectl("get configmaps -l heritage=kudo -o name").lines().count(), 2 * INSTANCES);
}
