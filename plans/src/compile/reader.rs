//! Takes typed fields out of a YAML file, noting each fault and carrying on.

use std::collections::BTreeMap;
use std::str::FromStr;
use std::time::Duration;

use crate::expression::Expression;
use crate::package::Package;
use crate::params::parse_bool;
use crate::problem::{Problem, suggest};
use crate::variables::Site;
use crate::yaml::{self, Content, Node};

/// Past this many, more faults in one file tell the author nothing.
pub(super) const MAX_PROBLEMS: usize = 200;

pub(super) struct Reader {
    pub file: &'static str,
    problems: Vec<Problem>,
    /// How many faults there have been, reported or not.
    count: usize,
}

impl Reader {
    pub fn new(file: &'static str) -> Self {
        Self { file, problems: Vec::new(), count: 0 }
    }

    pub fn finish(self) -> Vec<Problem> {
        self.problems
    }

    pub fn error(&mut self, line: usize, message: impl Into<String>, help: Option<String>) {
        self.report(Problem::new(self.file, Some(line), message).help(help));
    }

    pub fn report(&mut self, problem: Problem) {
        self.count += 1;
        if self.problems.len() < MAX_PROBLEMS {
            self.problems.push(problem);
        }
    }

    pub fn count(&self) -> usize {
        self.count
    }

    /// Reports a name that is none of `known`.
    pub fn unknown<'a>(
        &mut self,
        what: &str,
        (name, line): (&str, usize),
        known: impl IntoIterator<Item = &'a str>,
    ) {
        if self.problems.len() < MAX_PROBLEMS {
            self.error(line, format!("there is no {what} {name:?}"), suggest(name, known));
        }
    }

    /// The file's root. A missing file is an empty one.
    pub fn document(&mut self, package: &Package) -> Option<Node> {
        let parsed = yaml::parse(package.file(self.file).unwrap_or(""));
        let root = parsed.map_err(|error| self.error(error.line, error.message, None)).ok()?;
        (root.is_null() || self.is_map(&root, self.file)).then_some(root)
    }

    pub fn is_map(&mut self, node: &Node, what: &str) -> bool {
        let is_map = matches!(node.content, Content::Map(_));
        if !is_map {
            self.error(node.line, format!("{what} must be a map of keys and values"), None);
        }
        is_map
    }

    pub fn map<'a>(&mut self, parent: &'a Node, key: &str) -> Option<&'a Node> {
        parent.get(key).filter(|node| self.is_map(node, key))
    }

    pub fn list<'a>(&mut self, parent: &'a Node, key: &str) -> &'a [Node] {
        match parent.get(key) {
            None => &[],
            Some(Node { content: Content::List(items), .. }) => items,
            Some(node) => {
                self.error(
                    node.line,
                    format!("{key} must be a list"),
                    Some("start each item with \"- \"".into()),
                );
                &[]
            }
        }
    }

    /// The maps of a list that each have a `name` of their own.
    pub fn named<'a>(&mut self, parent: &'a Node, key: &str, what: &str) -> Vec<(&'a str, &'a Node)> {
        let mut seen = BTreeMap::new();
        let mut named = Vec::new();
        for item in self.list(parent, key) {
            let what_item = format!("a {what}");
            if self.is_map(item, &what_item)
                && let Some((name, line)) = self.required_text(item, "name", &what_item)
                && self.is_first(&mut seen, what, name, line)
            {
                named.push((name, item));
            }
        }
        named
    }

    /// Tells whether the name is new among those `seen`, and reports it if not.
    pub fn is_first<'a>(
        &mut self,
        seen: &mut BTreeMap<&'a str, usize>,
        what: &str,
        name: &'a str,
        line: usize,
    ) -> bool {
        if let Some(first) = seen.get(name) {
            self.error(line, format!("{what} {name:?} is already defined on line {first}"), None);
            return false;
        }
        seen.insert(name, line);
        true
    }

    pub fn scalar<'a>(&mut self, node: &'a Node, what: &str) -> Option<(&'a str, usize)> {
        if node.text().is_none() {
            self.error(node.line, format!("{what} must be a single value, not a list or a map"), None);
        }
        Some((node.text()?, node.line))
    }

    /// A scalar as written, with its line. An empty one is absent.
    pub fn text<'a>(&mut self, parent: &'a Node, key: &str) -> Option<(&'a str, usize)> {
        self.scalar(parent.get(key)?, key).filter(|(text, _)| !text.is_empty())
    }

    pub fn required_text<'a>(&mut self, parent: &'a Node, key: &str, what: &str) -> Option<(&'a str, usize)> {
        if parent.get(key).is_none_or(|node| node.text() == Some("")) {
            self.error(parent.line, format!("{what} needs `{key}`"), None);
        }
        self.text(parent, key)
    }

    pub fn flag(&mut self, parent: &Node, key: &str) -> Option<bool> {
        let node = parent.get(key)?;
        let flag = parse_bool(&node.to_parameter());
        if flag.is_none() {
            self.error(node.line, format!("{key} must be true or false"), None);
        }
        flag
    }

    /// One of the words in `known`.
    pub fn word<T: FromStr>(&mut self, parent: &Node, key: &str, known: &[&str]) -> Option<T> {
        let (text, line) = self.text(parent, key)?;
        text.parse().map_err(|_| self.unknown(key, (text, line), known.iter().copied())).ok()
    }

    pub fn count_above_zero(&mut self, parent: &Node, key: &str) -> Option<u32> {
        let (text, line) = self.text(parent, key)?;
        let count = text.parse().ok().filter(|&count| count > 0);
        if count.is_none() {
            self.error(line, format!("{key} must be a whole number above zero"), None);
        }
        count
    }

    /// Elsewhere an empty value counts as absent, but an absent guard lets everything through.
    pub fn refuse_empty(&mut self, parent: &Node, key: &str) {
        let Content::Map(entries) = &parent.content else { return };
        let entry = entries.iter().rfind(|entry| entry.key == key);
        if let Some(entry) =
            entry.filter(|it| it.value.is_null() || it.value.text().is_some_and(|it| it.trim().is_empty()))
        {
            let help = "YAML takes an unquoted ! or # for its own, so put such a value in quotes".to_owned();
            self.error(entry.line, format!("{key} is empty"), Some(help));
        }
    }

    pub fn expression(&mut self, parent: &Node, key: &str) -> Option<Expression> {
        self.refuse_empty(parent, key);
        let node = parent.get(key)?;
        let fault = match node.text() {
            Some(source) if source.trim().is_empty() => return None,
            Some(_) if matches!(node.content, Content::Scalar { has_own_tag: true, .. }) => {
                "YAML takes an unquoted ! for its own, so put the expression in quotes".to_owned()
            }
            Some(source) if source.contains("{{") => {
                "it is an expression in CEL and no template, so write params.NAME for a parameter".to_owned()
            }
            Some(source) => match Expression::parse(source, Site { file: self.file.into(), line: node.line })
            {
                Ok(expression) => return Some(expression),
                Err(why) => why,
            },
            None => "it is an expression in CEL, so put it in quotes".to_owned(),
        };
        self.error(node.line, format!("{key}: {fault}"), None);
        None
    }

    pub fn duration(&mut self, parent: &Node, key: &str) -> Option<Duration> {
        let (text, line) = self.text(parent, key)?;
        let duration = humantime::parse_duration(text).ok().filter(|duration| duration.as_millis() > 0);
        if duration.is_none() {
            let help = "give a unit, as in 500ms, 30s, 5m or 1h30m".to_owned();
            self.error(line, format!("{key} {text:?} is not a duration above zero"), Some(help));
        }
        duration
    }
}
