//! What it takes to refuse input that is past a limit.

use std::process::Command;
use std::time::Instant;

use crate::Outcome;
use crate::measure::{at_most, medians, on_disk, show};
use crate::process::{PHASELINE, megabytes, peer};

#[path = "../../tests/cli/oversized/mod.rs"]
mod oversized;

pub async fn run() -> Outcome {
    let folder = on_disk()?;
    let mut slowest = 0.0;
    let mut largest = 0.0;
    for (arguments, refusal) in oversized::write(folder.path()) {
        let [took, peak] = medians(async |_| {
            let mut command = Command::new(peer("time")?);
            let start = Instant::now();
            command.args(["-f", "%M", PHASELINE, "--simulate", "--state", "state"]);
            let told =
                String::from_utf8(command.args(arguments.split(' ')).current_dir(&folder).output()?.stderr)?;
            if !told.contains(refusal) {
                return Err(format!("{arguments}: {told}").into());
            }
            let peak = told.lines().last().unwrap_or_default();
            Ok([start.elapsed().as_secs_f64(), megabytes(peak)?])
        })
        .await?;
        show(&format!("{arguments:.60}"), took, &format!("s, {peak:.0} MB"));
        (slowest, largest) = (took.max(slowest), peak.max(largest));
    }
    at_most("the slowest refusal", slowest, "s", 2.0);
    at_most("the largest", largest, "MB", 256.0);
    Ok(())
}
