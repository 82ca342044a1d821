//! Live health, and what failed containers have written.

use phaseline::{ContainerLog, Health, ObjectHealth};

use super::text::{clean, count, table};

pub fn is_all_well(objects: &[ObjectHealth], is_installed: bool) -> bool {
    is_installed && objects.iter().all(|object| object.health == Health::Healthy)
}

pub fn report(objects: &[ObjectHealth], is_installed: bool) -> String {
    let row = |found: &ObjectHealth| {
        let ObjectHealth { instance, object, health, reason, .. } = found.clone();
        [instance, object.kind, object.name, health.to_string(), reason.unwrap_or_default()]
    };
    let rows = table(["INSTANCE", "KIND", "NAME", "HEALTH", "REASON"], objects.iter().map(row));
    let total = count(objects.len(), "object");
    match objects.iter().filter(|object| object.health != Health::Healthy).count() {
        0 if !is_installed => format!("{rows}Not healthy: its install has not completed.\n"),
        _ if objects.is_empty() => "The instance has applied no object.\n".into(),
        0 => format!("{rows}Healthy: {total}.\n"),
        unwell => format!("{rows}Not healthy: {unwell} of {total}.\n"),
    }
}

/// Each line of the log is set off, so that none can pass for a line of ours.
pub fn log(instance: &str, log: &ContainerLog) -> Vec<String> {
    let exit = log.exit_code.map_or("failed".into(), |code| format!("exited with {code}"));
    let mut lines = vec![format!("{instance}: container {} of pod {} {exit}:", log.container, log.pod)];
    lines.extend(log.lines.iter().map(|line| format!("  | {}", line.replace('\t', "    "))));
    if let Some(message) = &log.termination_message {
        lines.extend(message.lines().map(|line| format!("  termination message: {line}")));
    }
    lines.iter().map(|line| clean(line)).collect()
}
