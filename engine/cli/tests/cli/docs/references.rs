//! What the prose refers to exists: files, headings, commands and flags.

use std::collections::BTreeMap;

use super::page::Page;
use crate::user::{User, project};

/// The text between backticks.
fn code_spans(page: &Page) -> impl Iterator<Item = &str> {
    page.prose.split("\n\n").flat_map(|paragraph| paragraph.split('`').skip(1).step_by(2))
}

/// The targets of the links and images that stay within the repository.
fn links(page: &Page) -> impl Iterator<Item = &str> {
    let targets = page.prose.split("](").skip(1).filter_map(|rest| Some(rest.split_once(')')?.0));
    targets.filter(|target| !target.contains("://"))
}

/// The anchors that GitHub gives the headings.
fn anchors(page: &Page) -> Vec<String> {
    let headings = page.prose.lines().filter(|line| line.starts_with('#'));
    let anchor = |heading: &str| {
        let mut text = heading.trim_start_matches('#').trim().to_lowercase().replace(' ', "-");
        text.retain(|character| character.is_alphanumeric() || "-_".contains(character));
        text
    };
    headings.map(anchor).collect()
}

fn resolves(page: &Page, link: &str) -> bool {
    let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
    let mut target = project().join(&page.path);
    if !file.is_empty() {
        target = target.parent().unwrap().join(file);
    }
    if anchor.is_empty() {
        return target.exists();
    }
    target.is_file() && anchors(&Page::read(target.to_str().unwrap())).iter().any(|known| known == anchor)
}

#[test]
fn every_link_leads_somewhere() {
    let mut broken = Vec::new();
    for page in Page::all() {
        for link in links(&page).filter(|link| !resolves(&page, link)) {
            broken.push(format!("{}: {link}", page.path));
        }
    }
    assert!(broken.is_empty(), "{broken:#?}");
}

#[test]
fn the_readme_links_to_every_page() {
    let readme = Page::read("README.md");
    let mut missing = Vec::from_iter(Page::all().into_iter().map(|page| page.path));
    missing.retain(|path| *path != readme.path && !links(&readme).any(|link| link == path));
    assert!(missing.is_empty(), "{missing:#?}");
}

/// Command lines that try the span's command and each of its flags. They end in `--help`, so they do nothing.
fn probes(span: &str) -> Vec<String> {
    let words: Vec<_> = span.split_whitespace().skip(1).collect();
    let is_name = |word: &&str| word.chars().all(|character| character.is_ascii_lowercase());
    let command: String = words.iter().copied().take_while(is_name).map(|word| format!("{word} ")).collect();
    let mut probes = vec![format!("{command}--help")];
    for word in words {
        let flag = word.trim_matches(['[', ']']).split('=').next().unwrap();
        if flag.starts_with('-') && flag.len() > 1 {
            probes.push(format!("{command}{flag} --help"));
        }
    }
    probes
}

#[test]
fn every_command_and_flag_in_the_prose_exists() {
    let mut places = BTreeMap::new();
    for page in Page::all() {
        for span in code_spans(&page).filter(|span| span.split_whitespace().next() == Some("phaseline")) {
            for probe in probes(span) {
                places.insert(probe, format!("{}: {span}", page.path));
            }
        }
    }
    let user = User::new();
    let is_unknown = |probe: &str| {
        let complaint = user.start(probe).ends().err;
        complaint.contains("unrecognized subcommand") || complaint.contains("unexpected argument")
    };
    assert!(is_unknown("plan restart --help") && is_unknown("plan retry --atomic --help"));
    places.retain(|probe, _| is_unknown(probe));
    assert!(places.is_empty(), "{places:#?}");
}
