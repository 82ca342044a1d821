//! Other programs: where they are, and what they take.

use std::ffi::OsStr;
use std::path::PathBuf;
use std::process::Command;
use std::time::{Duration, Instant};

use crate::Outcome;

pub const PHASELINE: &str = env!("CARGO_BIN_EXE_phaseline");

pub fn folder(variable: &str) -> Outcome<PathBuf> {
    Ok(std::env::var_os(variable).ok_or(format!("{variable} is not set; use engine/cli/benches/run"))?.into())
}

pub fn peer(name: &str) -> Outcome<PathBuf> {
    Ok(folder("PHASELINE_PEERS")?.join("bin").join(name))
}

pub fn output(command: &mut Command) -> Outcome<String> {
    let ran = command.output()?;
    match ran.status.success() {
        true => Ok(String::from_utf8(ran.stdout)?),
        false => Err(format!("{command:?} failed: {}", String::from_utf8_lossy(&ran.stderr)).into()),
    }
}

/// The seconds and the peak MB of a whole process.
pub fn cost(program: impl AsRef<OsStr>, arguments: &[&str]) -> Outcome<[f64; 2]> {
    let report = tempfile::NamedTempFile::new()?;
    let start = Instant::now();
    output(
        Command::new(peer("time")?).args(["-f", "%M", "-o"]).arg(report.path()).arg(program).args(arguments),
    )?;
    Ok([start.elapsed().as_secs_f64(), megabytes(std::fs::read_to_string(report)?.trim())?])
}

pub fn megabytes(kibibytes: &str) -> Outcome<f64> {
    Ok(kibibytes.parse::<f64>()? * 1024.0 / 1e6)
}

/// Waits until a process has settled, and gives its resident MB and the share of a core that it then uses, in per cent.
pub fn at_rest(pid: u32) -> Outcome<[f64; 2]> {
    let ticks_in = |seconds| -> Outcome<f64> {
        let ticks = || -> Outcome<f64> {
            let stat = std::fs::read_to_string(format!("/proc/{pid}/stat"))?;
            Ok(stat.split(' ').skip(13).take(2).map(str::parse::<f64>).sum::<Result<_, _>>()?)
        };
        let before = ticks()?;
        std::thread::sleep(Duration::from_secs(seconds));
        Ok(ticks()? - before)
    };
    for _ in 0..60 {
        if ticks_in(1)? < 5.0 {
            break;
        }
    }
    let busy = ticks_in(2)? / 2.0;
    let status = std::fs::read_to_string(format!("/proc/{pid}/status"))?;
    let resident = status.split_whitespace().skip_while(|word| *word != "VmRSS:").nth(1).ok_or("no VmRSS")?;
    Ok([megabytes(resident)?, busy])
}
