//! A page of the manual, split into its prose and its blocks.

use crate::user::project;

pub struct Page {
    /// From the top of the repository.
    pub path: String,
    /// All that is outside the blocks.
    pub prose: String,
    pub blocks: Vec<Block>,
}

/// A fenced block. A hidden command is a `console` block whose output may be anything.
#[derive(Default)]
pub struct Block {
    /// Where it begins, counted from 1.
    pub line: usize,
    pub language: String,
    pub lines: Vec<String>,
    pub needs_cluster: bool,
    /// The file that it is written to.
    pub file: Option<String>,
}

pub fn read(path: &str) -> String {
    std::fs::read_to_string(project().join(path)).unwrap()
}

impl Page {
    /// The README and the pages of `docs/`, or those of them that `PHASELINE_PAGES` names.
    pub fn all() -> Vec<Self> {
        let mut paths = vec!["README.md".to_owned()];
        for entry in std::fs::read_dir(project().join("docs")).unwrap() {
            paths.push(format!("docs/{}", entry.unwrap().file_name().display()));
        }
        paths.retain(|path| path.ends_with(".md"));
        paths.sort();
        if let Ok(names) = std::env::var("PHASELINE_PAGES") {
            paths.retain(|path| names.split(',').any(|name| path.ends_with(&format!("{name}.md"))));
        }
        assert!(!paths.is_empty(), "PHASELINE_PAGES names no page");
        paths.iter().map(|path| Self::read(path)).collect()
    }

    pub fn read(path: &str) -> Self {
        Self::parse(path, &read(path))
    }

    pub fn parse(path: &str, text: &str) -> Self {
        let mut page = Self { path: path.to_owned(), prose: String::new(), blocks: Vec::new() };
        let mut next = Block::default();
        let mut lines = text.lines().zip(1..);
        while let Some((line, number)) = lines.next() {
            next.line = number;
            if let Some(language) = line.trim_start().strip_prefix("```") {
                let indentation = &line[..line.len() - line.trim_start().len()];
                let content = lines.by_ref().map(|(line, _)| line.strip_prefix(indentation).unwrap_or(line));
                next.lines = content.take_while(|line| *line != "```").map(str::to_owned).collect();
                next.language = language.to_owned();
                page.blocks.push(std::mem::take(&mut next));
            } else if let Some(directive) = line.trim_start().strip_prefix("<!-- test: ") {
                let directive = directive.trim_end_matches(" -->");
                match directive.split_once(' ') {
                    None if directive == "cluster" => next.needs_cluster = true,
                    Some(("file", file)) => next.file = Some(file.to_owned()),
                    Some(("run", command)) => {
                        next.lines = vec![format!("$ {command}"), "...".to_owned()];
                        next.language = "console".to_owned();
                        page.blocks.push(std::mem::take(&mut next));
                    }
                    _ => panic!("{path}:{number}: the tests do not know {directive:?}"),
                }
            } else {
                page.prose.push_str(line);
                page.prose.push('\n');
            }
        }
        page
    }
}

/// A command of a `console` block.
pub struct Example {
    /// Where it stands in its page.
    pub line: usize,
    pub command: String,
    pub status: i32,
    pub shown: Vec<String>,
}

impl Block {
    pub fn examples(&self) -> Vec<Example> {
        let mut examples = Vec::new();
        for (text, line) in self.lines.iter().zip(self.line + 1..) {
            if let Some(command) = text.strip_prefix("$ ") {
                let (command, status) = command.split_once("# exits with ").unwrap_or((command, "0"));
                let command = command.trim_end().to_owned();
                examples.push(Example { line, command, status: status.parse().unwrap(), shown: Vec::new() });
            } else {
                let example = examples.last_mut().expect("a console block must begin with a command");
                example.shown.push(text.clone());
            }
        }
        examples
    }
}
