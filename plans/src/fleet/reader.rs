//! Reads single values of a fleet file, and collects the faults so that all are reported at once.

use serde_json::Value;

use crate::memory::Budget;
use crate::names::check_label;
use crate::problem::Problem;
use crate::yaml::{Content, MapEntry, Node};

const MAX_PROBLEMS: usize = 200;

/// Gives how to name a file that the fleet refers to, and its text.
pub type ReadFile<'a> = &'a dyn Fn(&str) -> Result<(String, String), Problem>;

pub struct Reader<'a> {
    pub file: &'a str,
    pub read_file: ReadFile<'a>,
    pub problems: Vec<Problem>,
    /// Each entry keeps its own copy of a file of values, so each use of one is charged to this.
    pub value_files: Budget,
}

impl Reader<'_> {
    pub fn report(&mut self, line: usize, message: impl Into<String>) {
        self.report_with_help(line, message, || None);
    }

    pub fn report_with_help(
        &mut self,
        line: usize,
        message: impl Into<String>,
        help: impl FnOnce() -> Option<String>,
    ) {
        if self.problems.len() < MAX_PROBLEMS {
            self.problems.push(Problem::new(self.file, Some(line), message).help(help()));
        }
    }

    /// The text under `key`, with its line.
    pub fn text<'n>(&mut self, parent: &'n Node, key: &str) -> Option<(&'n str, usize)> {
        let node = parent.get(key)?;
        if node.text().is_none() {
            self.report(node.line, format!("{key} must be a single text"));
        }
        Some((node.text()?, node.line))
    }

    pub fn required_text<'n>(&mut self, parent: &'n Node, key: &str) -> Option<(&'n str, usize)> {
        if parent.get(key).is_none_or(|node| node.text() == Some("")) {
            self.report(parent.line, format!("{key} is missing"));
            return None;
        }
        self.text(parent, key)
    }

    /// A name such as Kubernetes allows for a namespace.
    pub fn label<'n>(&mut self, parent: &'n Node, key: &str) -> Option<&'n str> {
        let (text, line) = self.text(parent, key)?;
        if let Err(why) = check_label(text) {
            self.report(line, format!("{text:?} cannot be a {key}: {why}"));
        }
        Some(text)
    }

    pub fn flag(&mut self, parent: &Node, key: &str) -> Option<bool> {
        let node = parent.get(key)?;
        if let Content::Scalar { value: Value::Bool(flag), .. } = node.content {
            return Some(flag);
        }
        self.report(node.line, format!("{key} must be true or false"));
        None
    }

    /// What stands beside the word that is under `key`.
    pub fn choice<T: Copy>(&mut self, parent: &Node, key: &str, choices: &[(&str, T)]) -> Option<T> {
        let (text, line) = self.text(parent, key)?;
        let chosen = choices.iter().find(|(word, _)| *word == text);
        if chosen.is_none() {
            let words: Vec<_> = choices.iter().map(|(word, _)| *word).collect();
            self.report(line, format!("{key} must be one of: {}", words.join(", ")));
        }
        chosen.map(|(_, meaning)| *meaning)
    }

    pub fn list<'n>(&mut self, parent: &'n Node, key: &str) -> &'n [Node] {
        match parent.get(key) {
            None => &[],
            Some(Node { content: Content::List(items), .. }) => items,
            Some(other) => {
                self.report(other.line, format!("{key} must be a list"));
                &[]
            }
        }
    }

    /// The texts of a list, each with its line.
    pub fn texts<'n>(&mut self, parent: &'n Node, key: &str) -> Vec<(&'n str, usize)> {
        let mut texts = Vec::new();
        for item in self.list(parent, key) {
            match item.text().filter(|text| !text.is_empty()) {
                Some(text) => texts.push((text, item.line)),
                None => self.report(item.line, format!("each item of {key} must be a text")),
            }
        }
        texts
    }

    pub fn map<'n>(&mut self, parent: &'n Node, key: &str) -> &'n [MapEntry] {
        parent.get(key).map_or(&[], |node| self.entries(node, key))
    }

    /// `what` names the node in a message.
    pub fn entries<'n>(&mut self, node: &'n Node, what: &str) -> &'n [MapEntry] {
        match &node.content {
            Content::Map(entries) => entries,
            _ if node.is_null() => &[],
            _ => {
                self.report(node.line, format!("{what} must be a map"));
                &[]
            }
        }
    }
}
