//! What 100,000 finished instances cost, and 10,000 that have a schedule.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Instant;

use futures::{StreamExt, TryStreamExt, stream};
use phaseline::{Engine, Request, SledStore};

use crate::measure::{at_most, medians, on_disk, seconds, show};
use crate::process::{PHASELINE, at_rest, cost};
use crate::{Outcome, steps};

pub const FILL: &str = "fill";

/// Runs in a process of its own, so that its memory can be read, and stays up until it is killed.
pub async fn fill(state: &Path, instances: usize) -> Outcome {
    let engine = Engine::builder(SledStore::open(state.join("db"))?).start().await?;
    steps::install(&engine, &steps::package(3), 0..instances).await?;
    eprintln!("Serving");
    std::future::pending().await
}

fn once_serving(command: &mut Command) -> Outcome<[f64; 2]> {
    let mut child = command.stderr(Stdio::piped()).spawn()?;
    let mut said = BufReader::new(child.stderr.take().ok_or("no stderr")?).lines().map_while(Result::ok);
    let figures = said
        .find(|line| line.starts_with("Serving"))
        .ok_or("it has ended".into())
        .and_then(|_| at_rest(child.id()));
    child.kill()?;
    child.wait()?;
    figures
}

/// The seconds of sled's own open, of all that follows it up to a status, and of the whole command.
async fn start(state: &Path) -> Outcome<[f64; 3]> {
    let before = Instant::now();
    let store = SledStore::open(state.join("db"))?;
    let open = before.elapsed().as_secs_f64();
    let rest = seconds(async { Engine::builder(store).start().await?.status(&steps::id(7)).await }).await?;
    let arguments = ["plan", "status", "--instance", "i7", "--simulate", "--state", &state.to_string_lossy()];
    Ok([open, rest, cost(PHASELINE, &arguments)?[0]])
}

pub async fn run() -> Outcome {
    let [engine, engine_cpu, serve, serve_cpu, open, small, large, small_command, large_command] =
        medians(async |_| {
            let few = on_disk()?;
            let many = on_disk()?;
            let fill = |state: &Path, count| {
                once_serving(Command::new(std::env::current_exe()?).arg(FILL).arg(state).arg(count))
            };
            let _ = fill(few.path(), "10")?;
            let engine = fill(many.path(), "100000")?;
            let serve = |state: &Path| {
                once_serving(Command::new(PHASELINE).args(["serve", "--simulate", "--state"]).arg(state))
            };
            let _ = serve(few.path())?;
            let serve = serve(many.path())?;
            let small = start(few.path()).await?;
            let large = start(many.path()).await?;
            Ok([engine[0], engine[1], serve[0], serve[1], large[0], small[1], large[1], small[2], large[2]])
        })
        .await?;
    at_most("the engine that has run 100,000 instances", engine, "MB", 200.0);
    at_most("  its use of a core when idle", engine_cpu, "%", 0.0);
    at_most("`serve` on that state", serve, "MB", 200.0);
    at_most("  its use of a core when idle", serve_cpu, "%", 0.0);
    show("`plan status` on a store of ten", small_command * 1e3, "ms");
    show("`plan status` on a store of 100,000", large_command * 1e3, "ms");
    show("  opening that store", open * 1e3, "ms");
    show("  from there to the status, against the store of ten", (large - small) * 1e3, "ms more");
    at_most(
        "  so the command, the open aside",
        (small_command + large - small) / small_command,
        "times",
        2.0,
    );
    Ok(())
}

/// The seconds until the whole answer has come.
fn get(address: &str, path: &str) -> Outcome<f64> {
    let start = Instant::now();
    let mut stream = TcpStream::connect(address)?;
    write!(stream, "GET {path} HTTP/1.0\r\n\r\n")?;
    let mut answer = String::new();
    stream.read_to_string(&mut answer)?;
    if answer.starts_with("HTTP/1.0 200") { Ok(start.elapsed().as_secs_f64()) } else { Err(answer.into()) }
}

pub async fn scheduled() -> Outcome {
    const INSTANCES: usize = 10_000;
    let state = on_disk()?;
    {
        let engine = Engine::builder(SledStore::open(state.path().join("db"))?).start().await?;
        let package = steps::package(3);
        let install = async |number| {
            let request =
                Request::install(steps::id(number), package.clone()).schedule("deploy", "0 3 29 2 *");
            engine.submit(request.time_zone("Europe/Berlin")).await?.wait().await.map(drop)
        };
        stream::iter(0..INSTANCES).map(install).buffer_unordered(1000).try_collect::<()>().await?;
        engine.shutdown().await;
    }
    let [memory, idle, first, list, search, scrape] = medians(async |_| {
        let mut serve = Command::new(PHASELINE);
        let mut child = serve
            .args(["serve", "--listen", "0", "--simulate", "--state"])
            .arg(state.path())
            .stderr(Stdio::piped())
            .spawn()?;
        let mut said = BufReader::new(child.stderr.take().ok_or("no stderr")?).lines().map_while(Result::ok);
        let mut measure = || {
            let address = said
                .find_map(|line| Some(line.strip_prefix("Listening on http://")?.to_owned()))
                .ok_or("it has ended")?;
            said.find(|line| line.starts_with("Serving")).ok_or("it has ended")?;
            let first = get(&address, "/ui/instances")?;
            let [list, search, scrape] =
                ["/ui/instances", "/ui/instances?search=i77", "/metrics"].map(|path| get(&address, path));
            let [memory, idle] = at_rest(child.id())?;
            Ok([memory, idle, first, list?, search?, scrape?])
        };
        let figures = measure();
        child.kill()?;
        child.wait()?;
        figures
    })
    .await?;
    at_most("`serve` with 10,000 schedules and nothing due, of a core", idle, "%", 0.0);
    show("  its memory", memory, "MB");
    show("the web view's list, the first time", first * 1e3, "ms");
    show("  from then on", list * 1e3, "ms");
    show("  with a search", search * 1e3, "ms");
    show("a scrape", scrape * 1e3, "ms");
    Ok(())
}
