//! Parses a package's templates: the files under `templates/`, and those in the strings of `operator.yaml`.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::reader::Reader;
use crate::operator::{TemplateFile, TemplateIx};
use crate::package::{Dialect, OPERATOR_FILE, Package, TEMPLATES, is_helper};
use crate::problem::{LineError, Problem, suggest};
use crate::template::{Helpers, Inline, Setting, Template};
use crate::variables::Site;
use crate::yaml::{Content, Node};

/// A file that does not parse is a problem only if something uses it, or if it is a helper.
pub(super) struct Templates {
    pub parsed: Vec<TemplateFile>,
    pub problems: Vec<Problem>,
    by_name: BTreeMap<String, Result<TemplateIx, Vec<Problem>>>,
    helpers: Option<Arc<Helpers>>,
    /// The bytes of all the actions so far.
    code: usize,
}

/// What becomes of a number or a boolean in an inline value.
#[derive(Clone, Copy)]
pub(super) enum Scalars {
    AsWritten,
    Typed,
}

fn in_file(errors: Vec<LineError>, path: &str) -> Vec<Problem> {
    errors.into_iter().map(|error| error.in_file(path)).collect()
}

impl Templates {
    pub fn parse(package: &Package) -> Self {
        let mut this = Self {
            parsed: Vec::new(),
            problems: Vec::new(),
            by_name: BTreeMap::new(),
            helpers: None,
            code: 0,
        };
        let shares = package.dialect() == Dialect::V1;
        let (helper_files, files): (Vec<_>, Vec<_>) =
            package.files().partition(|(path, _)| shares && is_helper(path));
        let mut helpers = Helpers::default();
        for (path, source) in helper_files {
            let errors = helpers.read(source, this.setting(path, 1)).err();
            this.problems.extend(in_file(errors.unwrap_or_default(), path));
        }
        this.helpers = shares.then(|| Arc::new(helpers));
        for (path, source) in files {
            let Some(name) = path.strip_prefix(TEMPLATES) else { continue };
            let outcome = this.template(source, path, 1).map(|template| {
                this.parsed.push(TemplateFile { path: path.to_owned(), template });
                TemplateIx(this.parsed.len() - 1)
            });
            this.by_name.insert(name.to_owned(), outcome.map_err(|errors| in_file(errors, path)));
        }
        this
    }

    fn setting(&mut self, path: &str, line: usize) -> Setting<'_> {
        Setting { site: Site { file: path.into(), line }, code: &mut self.code }
    }

    fn template(&mut self, source: &str, path: &str, line: usize) -> Result<Template, Vec<LineError>> {
        let helpers = self.helpers.clone();
        Template::parse_in(source, self.setting(path, line), helpers.as_ref())
    }

    pub fn find(&mut self, reader: &mut Reader, (name, line): (&str, usize)) -> Option<TemplateIx> {
        match self.by_name.get_mut(name.strip_prefix("./").unwrap_or(name)) {
            Some(Ok(template)) => return Some(*template),
            Some(Err(problems)) => self.problems.append(problems),
            None => {
                let help = suggest(name, self.by_name.keys().map(String::as_str));
                reader.error(line, format!("there is no template {name:?} under {TEMPLATES}"), help);
            }
        }
        None
    }

    /// `key` is the path to the node, which names the call sites of random functions in it.
    pub fn inline(&mut self, reader: &mut Reader, node: &Node, key: &str, scalars: Scalars) -> Inline {
        match &node.content {
            Content::Scalar { text, .. } if text.contains("{{") => {
                // The text of a block begins on the line after its `|`.
                let line = node.line + usize::from(text.ends_with('\n') || text.lines().count() > 1);
                match self.template(text, OPERATOR_FILE, line) {
                    Ok(template) => Inline::Text { template: Arc::new(template), key: key.to_owned(), line },
                    Err(errors) => {
                        for error in errors {
                            reader.error(line + error.line.saturating_sub(1), error.message, None);
                        }
                        Inline::Literal(text.as_str().into())
                    }
                }
            }
            Content::Scalar { text, value, .. } => match scalars {
                Scalars::AsWritten => Inline::Literal(text.as_str().into()),
                Scalars::Typed => Inline::Literal(value.clone()),
            },
            Content::List(items) => {
                let item = |(index, item)| self.inline(reader, item, &format!("{key}/{index}"), scalars);
                Inline::List(items.iter().enumerate().map(item).collect())
            }
            Content::Map(entries) => {
                let mut fields = Vec::new();
                for entry in entries {
                    if entry.key.contains("{{") || entry.key.is_empty() {
                        reader.error(entry.line, "a key cannot be a template", Some(QUOTE_IT.into()));
                    }
                    let value = self.inline(reader, &entry.value, &format!("{key}/{}", entry.key), scalars);
                    fields.push((entry.key.clone(), value));
                }
                Inline::Map(fields)
            }
        }
    }
}

const QUOTE_IT: &str = "put a value that begins with {{ in quotes";
