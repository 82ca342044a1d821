//! `ui --demo`: a few instances on a simulated cluster, in a folder that is removed afterwards.

use std::convert::Infallible;
use std::fs;
use std::path::Path;
use std::time::Duration;

use phaseline::{DriftPolicy, Engine, InstanceId, Request, Source};
use tempfile::TempDir;

use crate::args::{Global, StoreKind, Ui};
use crate::failure::Failure;

pub const FIRST_VIEW: &str = "/instances/shop/orders";

const FAULTS: &str = include_str!("../demo/faults.yaml");
const PARAMETERS: &str = include_str!("../demo/params.yaml");
const TEMPLATES: [(&str, &str); 2] = [
    ("servers.yaml", include_str!("../demo/servers.yaml")),
    ("settings.yaml", include_str!("../demo/settings.yaml")),
];
/// Each is offered in both versions.
const PACKAGES: [(&str, &str); 2] =
    [("database", include_str!("../demo/database.yaml")), ("cache", include_str!("../demo/cache.yaml"))];
const VERSIONS: [&str; 2] = ["1.0.0", "2.0.0"];

/// Writes the demo's files, and points the command at them.
pub fn prepare(global: &mut Global, ui: &mut Ui) -> Result<TempDir, Failure> {
    let folder =
        write_files().map_err(|error| Failure::refused(format!("the demo cannot be written: {error}")))?;
    global.simulate = true;
    global.storage.store = StoreKind::Sled;
    global.state = Some(folder.path().join("state"));
    global.faults = Some(folder.path().join("faults.yaml"));
    ui.demo_folder = Some(folder.path().to_owned());
    Ok(folder)
}

fn write_files() -> std::io::Result<TempDir> {
    let folder = tempfile::Builder::new().prefix("phaseline-demo-").tempdir()?;
    fs::write(folder.path().join("faults.yaml"), FAULTS)?;
    for (name, operator) in PACKAGES {
        for version in VERSIONS {
            let package = folder.path().join(format!("catalog/{name}-{version}"));
            fs::create_dir_all(package.join("templates"))?;
            fs::write(package.join("operator.yaml"), operator.replace(VERSIONS[0], version))?;
            fs::write(package.join("params.yaml"), PARAMETERS)?;
            for (file, text) in TEMPLATES {
                fs::write(package.join("templates").join(file), text)?;
            }
        }
    }
    Ok(folder)
}

/// Installs the instances, and begins an upgrade that will wait for an approval.
pub async fn play(engine: &Engine, folder: &Path) -> Result<Infallible, Failure> {
    let install = |namespace: &str, name: &str, package: &str| {
        Request::install(InstanceId::new(namespace, name), Source::Name(package.into()))
            .catalog(folder.join("catalog").display().to_string())
            .starting_version(VERSIONS[0])
            .create_namespace(true)
    };
    let orders =
        install("shop", "orders", "database").schedule("backup", "0 3 * * *").drift(DriftPolicy::Repair);
    let orders = engine.submit(orders).await?;
    let sessions = engine.submit(install("shop", "sessions", "cache").window("0 2 * * SUN=4h")).await?;
    engine
        .submit(install("analytics", "reports", "database").version("^1").schedule("backup", "@every 2m"))
        .await?;
    engine.submit(install("analytics", "broken", "cache")).await?;

    let upgrade = Request::upgrade(orders.instance().clone(), None);
    futures::try_join!(orders.wait(), sessions.wait())?;
    tokio::time::sleep(Duration::from_secs(1)).await;
    engine.submit(upgrade).await?;
    engine.check_upgrades(None).await?;
    Ok(engine.run_unattended().await)
}
