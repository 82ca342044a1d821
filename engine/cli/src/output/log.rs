//! The log. With `--log-format json` it also takes all else that would go to stderr.

use phaseline::{News, Notice};
use tracing_subscriber::EnvFilter;

use crate::args::LogFormat;

/// Without `RUST_LOG`, only a process that stays up logs, and only what is wrong.
pub fn start(format: LogFormat, stays_up: bool) {
    let ours = if stays_up || format == LogFormat::Json { "phaseline=warn" } else { "off" };
    let filter = std::env::var(EnvFilter::DEFAULT_ENV).unwrap_or(ours.into());
    // sled's log is always off. It quotes records, and sled logs while a thread ends, which aborts the process.
    let filter = EnvFilter::new(format!("{filter},sled=off,{}=info", module_path!()));
    let log = tracing_subscriber::fmt()
        .with_env_filter(filter)
        .with_writer(move || Cleaned(format))
        .log_internal_errors(false);
    match format {
        LogFormat::Text => log.with_ansi(false).init(),
        LogFormat::Json => log.json().flatten_event(true).init(),
    }
}

/// Stderr, for entries that hold text from packages and clusters. Each comes in one write.
struct Cleaned(LogFormat);

impl std::io::Write for Cleaned {
    fn write(&mut self, entry: &[u8]) -> std::io::Result<usize> {
        let text = String::from_utf8_lossy(entry);
        let text = match self.0 {
            LogFormat::Text => super::text::clean(text.trim_end()) + "\n",
            LogFormat::Json => super::text::json(&text),
        };
        std::io::stderr().write_all(text.as_bytes()).map(|()| entry.len())
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}

pub fn line(line: &str) {
    let line = console::strip_ansi_codes(line);
    match line.split_once(": ") {
        Some(("error", text)) => tracing::error!("{text}"),
        Some(("warning", text)) => tracing::warn!("{text}"),
        _ => tracing::info!("{line}"),
    }
}

pub fn notice(notice: &Notice) {
    let namespace = &notice.instance.namespace;
    let instance = &notice.instance.name;
    let run = notice.run;
    let path = notice.path.join("/");
    match &notice.news {
        News::Warning(text) => tracing::warn!(namespace, instance, run, path, "{text}"),
        News::Transition { status, .. } => {
            tracing::info!(namespace, instance, run, path, %status, "{notice}")
        }
        _ => tracing::info!(namespace, instance, run, path, "{notice}"),
    }
}

/// sled panics on some damaged files. Its caller catches that, and reports the damage instead.
pub fn keep_caught_panics_quiet() {
    let usual = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        if !panic.location().is_some_and(|at| at.file().contains("/sled-")) {
            usual(panic);
        }
    }));
}
