//! Faults in files, each with its place, its line of source and the way out.

use console::Style;
use phaseline::Problem;

use super::text::clean;

/// A package with more faults than this has one cause for most of them.
const MAX_PROBLEMS: usize = 200;

/// Shortens the paths that lie under the current folder.
pub fn relative(text: &str) -> String {
    let here = std::env::current_dir().ok().filter(|here| here.parent().is_some());
    here.map_or(text.into(), |here| text.replace(&format!("{}/", here.display()), ""))
}

/// `lead` goes before each place. `stream` says whose colours count.
pub fn lines(problems: &[Problem], lead: &str, stream: fn(Style) -> Style) -> Vec<String> {
    let mut lines = Vec::new();
    for Problem { file, line, message, help, excerpt, .. } in problems.iter().take(MAX_PROBLEMS) {
        let place = clean(&relative(file)) + &line.map_or(String::new(), |line| format!(":{line}"));
        lines.push(format!(
            "{lead}{}: {}",
            stream(Style::new().bold()).apply_to(place),
            clean(&relative(message))
        ));
        lines.extend(
            excerpt.iter().map(|text| {
                stream(Style::new().dim()).apply_to(format!("    | {}", clean(text))).to_string()
            }),
        );
        lines.extend(help.iter().map(|help| format!("    {}", clean(help))));
    }
    lines.extend(
        (problems.len() > MAX_PROBLEMS).then(|| format!("{lead}and {} more", problems.len() - MAX_PROBLEMS)),
    );
    lines
}
