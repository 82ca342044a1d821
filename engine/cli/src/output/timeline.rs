//! A run as bars, with its children's runs beneath the steps that waited for them.

use std::time::{Duration, SystemTime};

use console::{Alignment, Term, measure_text_width, pad_str, style, truncate_str};
use phaseline::Status;
use phaseline::status::{Span, Timestamp};

use super::text::{clean, duration};
use super::tree::time;
use crate::wire::TimelineTree;

struct Row<'a> {
    label: String,
    span: &'a Span,
    is_critical: bool,
}

fn rows<'a>(tree: &'a TimelineTree, lead: &str, is_critical: bool, all: &mut Vec<Row<'a>>) {
    for (place, span) in tree.timeline.steps.iter().enumerate() {
        let is_critical = is_critical && span.critical;
        all.push(Row { label: clean(&format!("{lead}{}/{}", span.phase, span.step)), span, is_critical });
        for (_, child) in tree.children.iter().filter(|(step, _)| *step == place) {
            let indent = lead.len() - lead.trim_start().len() + 2;
            let name = child.instance.strip_prefix(&format!("{}-", tree.instance)).unwrap_or(&child.instance);
            rows(child, &format!("{:indent$}{name} ", ""), is_critical, all);
        }
    }
}

pub fn draw(tree: &TimelineTree) -> String {
    let run = &tree.timeline.run;
    let mut all = Vec::new();
    rows(tree, "", true, &mut all);
    let since = |at: Option<Timestamp>| {
        at.map_or_else(SystemTime::now, SystemTime::from)
            .duration_since(run.started_at.into())
            .unwrap_or_default()
    };
    let whole = since(run.finished_at).max(Duration::from_millis(1));
    let columns = usize::from(Term::stdout().size_checked().map_or(100, |(_, columns)| columns));
    let labels = all.iter().map(|row| measure_text_width(&row.label)).max().unwrap_or(0).min(columns * 2 / 5);
    let width = columns.saturating_sub(labels + 26).clamp(10, 80);
    let cell = |at| ((since(at).div_duration_f64(whole) * width as f64).round() as usize).min(width);
    let line = |Row { label, span, is_critical }: &Row| {
        let start = cell(Some(span.started_at)).min(width - 1);
        let end = cell(span.finished_at).max(start + 1);
        let retried = span.retried_at.map_or(start, |at| cell(Some(at)).clamp(start, end));
        let work = style(if *is_critical { "█" } else { "░" }.repeat(end - retried));
        let work = if span.status == Status::FatalError {
            work.red()
        } else if *is_critical {
            work.cyan()
        } else {
            work
        };
        let bar = format!(
            "{}{}{work}{}",
            " ".repeat(start),
            style("x".repeat(retried - start)).yellow(),
            " ".repeat(width - end)
        );
        let took = since(span.finished_at).saturating_sub(since(Some(span.started_at)));
        let attempts = if span.attempts > 1 { format!(" {} attempts", span.attempts) } else { String::new() };
        let status =
            if span.status == Status::Complete { String::new() } else { format!(" {}", span.status) };
        format!(
            "{} │{bar}│ {:>7}{attempts}{status}\n",
            pad_str(&truncate_str(label, labels, "…"), labels, Alignment::Left, None),
            duration(took)
        )
    };
    let title = format!(
        "{}: run {}, plan {}, {} after {}, started {} UTC",
        tree.instance,
        run.id,
        run.plan,
        run.status,
        duration(whole),
        time(run.started_at)
    );
    format!(
        "{}\n\n{}\n█ critical path   ░ beside it   x failed attempts and backoff\n",
        clean(&title),
        all.iter().map(line).collect::<String>()
    )
}
