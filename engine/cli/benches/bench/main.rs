//! The benchmarks. `../run` starts what they need; `docs/performance.md` has the method.

mod bed;
mod charts;
mod cluster;
mod disk;
mod fleet;
mod helmfile;
mod limits;
mod measure;
mod process;
mod refused;
mod rest;
mod scale;
mod status;
mod steps;
mod versions;

use futures::FutureExt;
use futures::future::LocalBoxFuture;

type Outcome<T = ()> = Result<T, Box<dyn std::error::Error>>;

#[tokio::main]
async fn main() -> Outcome {
    let wanted: Vec<_> = std::env::args().skip(1).filter(|word| !word.starts_with('-')).collect();
    if let [word, folder, count] = &wanted[..]
        && word == rest::FILL
    {
        return rest::fill(folder.as_ref(), count.parse()?).await;
    }
    // The fleet comes last, because what it leaves keeps the cluster busy.
    let cases: [(&str, LocalBoxFuture<Outcome>); _] = [
        ("serial", steps::serial().boxed_local()),
        ("dbos", steps::against_dbos().boxed_local()),
        ("status", status::run().boxed_local()),
        ("growth", steps::growth().boxed_local()),
        ("scale", scale::run().boxed_local()),
        ("rest", rest::run().boxed_local()),
        ("scheduled", rest::scheduled().boxed_local()),
        ("versions", versions::run().boxed_local()),
        ("limits", limits::run().boxed_local()),
        ("disk", disk::run().boxed_local()),
        ("helm", cluster::against_helm().boxed_local()),
        ("reaction", cluster::reaction().boxed_local()),
        ("render", charts::render().boxed_local()),
        ("install", charts::install_and_upgrade().boxed_local()),
        ("helmfile", helmfile::run().boxed_local()),
        ("refused", refused::run().boxed_local()),
        ("fleet", fleet::run().boxed_local()),
    ];
    if let Some(unknown) = wanted.iter().find(|it| cases.iter().all(|(name, _)| name != it)) {
        return Err(format!(
            "there is no benchmark {unknown}, only {}",
            cases.map(|(name, _)| name).join(" ")
        )
        .into());
    }
    for (name, case) in
        cases.into_iter().filter(|(name, _)| wanted.is_empty() || wanted.iter().any(|it| it == name))
    {
        println!("\n## {name}");
        case.await?;
    }
    Ok(())
}
