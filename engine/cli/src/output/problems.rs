//! Faults in files, each with its place, its line of source and the way out.

use std::path::Path;

use console::Style;
use phaseline::Problem;

use super::text::clean;

/// A package with more faults than this has one cause for most of them.
const MAX_PROBLEMS: usize = 200;

/// Shortens the paths that lie under the current folder.
pub fn relative(text: &str) -> String {
    let here = std::env::current_dir().ok().filter(|here| here.parent().is_some());
    here.map_or(text.into(), |here| replace_folder(text, &here, ""))
}

/// Replaces the folder in each path that begins with it. The same letters in the middle of a word are no such
/// path: in the folder `/check`, the step `upgrade/check/all` must keep its name.
pub fn replace_folder(text: &str, folder: &Path, replacement: &str) -> String {
    let prefix = format!("{}/", folder.display());
    let mut replaced = String::new();
    let mut copied = 0;
    for (start, _) in text.match_indices(&prefix) {
        let before = text[..start].chars().next_back();
        if before.is_none_or(|letter| letter.is_whitespace() || "\"'`(".contains(letter)) {
            replaced += &text[copied..start];
            replaced += replacement;
            copied = start + prefix.len();
        }
    }
    replaced + &text[copied..]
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_path_that_begins_with_the_folder_is_shortened() {
        let text = "/check/a.yaml: upgrade/check/all failed on \"/check/b\" and /var/check/c";
        assert_eq!(
            replace_folder(text, Path::new("/check"), ""),
            "a.yaml: upgrade/check/all failed on \"b\" and /var/check/c"
        );
    }
}
