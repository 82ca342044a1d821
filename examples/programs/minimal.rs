use std::path::Path;

use phaseline::simulation::SimulatedCluster;
use phaseline::{Engine, InstanceId, Request, SledStore};

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let state = SledStore::open("target/ledger-state")?;
    let engine = Engine::builder(state).cluster(SimulatedCluster::new()).start().await?;

    let id = InstanceId::new("shop", "ledger");
    let wanted = Request::ensure(id.clone(), Path::new("examples/ledger")).set("API_REPLICAS", "3");
    engine.submit(wanted).await?.wait().await?;

    for run in engine.history(&id).await? {
        println!("{} {}", run.plan, run.status);
    }
    Ok(())
}
