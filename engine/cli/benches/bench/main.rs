//! The benchmarks: `cargo bench -p phaseline-cli [-- NAME...]`. Each figure is the median of five.

mod measure;
mod versions;

use futures::FutureExt;
use futures::future::LocalBoxFuture;

type Outcome<T = ()> = Result<T, Box<dyn std::error::Error>>;

#[tokio::main]
async fn main() -> Outcome {
    let wanted: Vec<_> = std::env::args().skip(1).filter(|word| !word.starts_with('-')).collect();
    let cases: [(&str, LocalBoxFuture<Outcome>); _] = [("versions", versions::run().boxed_local())];
    for (name, case) in
        cases.into_iter().filter(|(name, _)| wanted.is_empty() || wanted.iter().any(|it| it == name))
    {
        println!("\n## {name}");
        case.await?;
    }
    Ok(())
}
