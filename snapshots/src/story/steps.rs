//! Reads the steps of a story from YAML.

use std::path::Path;
use std::time::Duration;

use phaseline::request::{Decide, Rollback};
use phaseline::simulation::Script;
use phaseline::{InstanceId, ObjectRef, Problem, Request, Source};
use phaseline_plans::problem::suggest;
use phaseline_plans::yaml::{self, Content, Node};
use serde_json::{Value, json};

use crate::scenario::NAMESPACE;

const VERBS: [&str; 18] = [
    "install",
    "update",
    "upgrade",
    "uninstall",
    "trigger",
    "cancel",
    "retry",
    "rollback",
    "approve",
    "reject",
    "outputs",
    "edit",
    "faults",
    "until",
    "sleep",
    "crash",
    "settle",
    "show",
];
const OPTIONS: [&str; 10] =
    ["instance", "package", "plan", "values", "unset", "wait", "force", "prune", "purge", "onFailure"];

pub(super) enum Step {
    Request { heading: String, request: Box<Request>, waits: bool },
    Faults(String),
    Until(String),
    Sleep(Duration),
    Crash(Duration),
    Settle,
    Show { instance: InstanceId, kind: String, name: String, field: String },
    Outputs(InstanceId),
    Edit { object: ObjectRef, patch: Value },
}

/// Every problem that it finds has the file and the line.
pub(super) struct Reader<'a> {
    pub file: &'a str,
    pub package: &'a Path,
    pub catalogs: &'a [String],
}

impl Reader<'_> {
    pub fn fault(&self, node: &Node, message: impl Into<String>) -> Problem {
        Problem::new(self.file, Some(node.line), message)
    }

    /// Null counts as an empty map.
    pub fn only(&self, node: &Node, keys: &[&str]) -> Result<(), Problem> {
        match &node.content {
            Content::Map(entries) => match entries.iter().find(|entry| !keys.contains(&&*entry.key)) {
                Some(stray) => {
                    let problem = Problem::new(
                        self.file,
                        Some(stray.line),
                        format!("the key {:?} means nothing here", stray.key),
                    );
                    Err(problem.help(suggest(&stray.key, keys.iter().copied())))
                }
                None => Ok(()),
            },
            _ if node.is_null() => Ok(()),
            _ => Err(self.fault(node, format!("expected a map with any of: {}", keys.join(", ")))),
        }
    }

    fn text<'n>(&self, node: &'n Node) -> Result<&'n str, Problem> {
        node.text().ok_or_else(|| self.fault(node, "expected a single value"))
    }

    pub fn field<'n>(&self, node: &'n Node, key: &str) -> Result<Option<&'n str>, Problem> {
        node.get(key).map(|value| self.text(value)).transpose()
    }

    fn needed(&self, node: &Node, key: &str) -> Result<String, Problem> {
        self.field(node, key)?
            .map(str::to_owned)
            .ok_or_else(|| self.fault(node, format!("this needs `{key}`")))
    }

    pub fn flag(&self, node: &Node, key: &str, default: bool) -> Result<bool, Problem> {
        node.get(key).map_or(Ok(default), |flag| {
            flag.to_parameter().parse().map_err(|_| self.fault(flag, "expected true or false"))
        })
    }

    pub fn list<'n>(&self, node: &'n Node, key: &str) -> Result<&'n [Node], Problem> {
        match node.get(key) {
            None => Ok(&[]),
            Some(Node { content: Content::List(items), .. }) => Ok(items),
            Some(other) => Err(self.fault(other, format!("{key} must be a list"))),
        }
    }

    fn duration(&self, node: &Node) -> Result<Duration, Problem> {
        let duration = if node.is_null() {
            Some(Duration::ZERO)
        } else {
            humantime::parse_duration(self.text(node)?).ok()
        };
        duration
            .filter(|it| it.as_secs() <= 86_400)
            .ok_or_else(|| self.fault(node, "expected a duration such as 30s, of a day at most"))
    }

    pub fn step(&self, node: &Node) -> Result<Step, Problem> {
        let nothing = Node {
            line: node.line,
            content: Content::Scalar { text: String::new(), value: Value::Null, has_own_tag: false },
        };
        let (verb, given) = match &node.content {
            Content::Scalar { text, .. } => (text, &nothing),
            Content::Map(entries) if entries.len() == 1 => (&entries[0].key, &entries[0].value),
            _ => return Err(self.fault(node, "a step is one verb, with its options indented beneath it")),
        };
        let instance =
            || Ok::<_, Problem>(InstanceId::new(NAMESPACE, self.field(given, "instance")?.unwrap_or("demo")));
        Ok(match verb.as_str() {
            "faults" => {
                let script = yaml::to_string(&given.clone().into_json());
                Script::from_yaml("", &script).map_err(|problem| {
                    self.fault(given, problem.message.split(" at line ").next().unwrap_or(""))
                })?;
                Step::Faults(script)
            }
            "until" => Step::Until(self.text(given)?.into()),
            "sleep" => Step::Sleep(self.duration(given)?),
            "crash" => Step::Crash(self.duration(given)?),
            "settle" => Step::Settle,
            "show" => {
                self.only(given, &["instance", "kind", "name", "field"])?;
                Step::Show {
                    instance: instance()?,
                    kind: self.needed(given, "kind")?,
                    name: self.needed(given, "name")?,
                    field: self.needed(given, "field")?,
                }
            }
            "outputs" => {
                self.only(given, &["instance"])?;
                Step::Outputs(instance()?)
            }
            "edit" => self.edit(given)?,
            "approve" => self.decision(verb, Decide::approve(instance()?), given)?,
            "reject" => self.decision(verb, Decide::reject(instance()?), given)?,
            "rollback" => self.rollback(instance()?, given)?,
            verb if VERBS.contains(&verb) => self.request(verb, instance()?, given)?,
            _ => {
                return Err(self
                    .fault(node, format!("there is no step {verb:?}"))
                    .help(suggest(verb, VERBS)));
            }
        })
    }

    fn edit(&self, given: &Node) -> Result<Step, Problem> {
        self.only(given, &["apiVersion", "kind", "name", "patch"])?;
        let metadata = json!({"name": self.needed(given, "name")?, "namespace": NAMESPACE});
        let object = json!({"apiVersion": self.needed(given, "apiVersion")?, "kind": self.needed(given, "kind")?, "metadata": metadata});
        let patch = given.get("patch").map(|patch| patch.clone().into_json()).filter(Value::is_object);
        let patch = patch.ok_or_else(|| self.fault(given, "this needs `patch`, a map"))?;
        Ok(Step::Edit { object: ObjectRef::of(&object), patch })
    }

    fn decision(&self, verb: &str, request: Decide, given: &Node) -> Result<Step, Problem> {
        self.only(given, &["instance", "step", "comment", "wait"])?;
        let request = self.field(given, "step")?.into_iter().fold(request, Decide::step);
        let request = self.field(given, "comment")?.into_iter().fold(request, Decide::comment);
        Ok(Step::Request {
            heading: verb.into(),
            request: Box::new(request.into()),
            waits: self.flag(given, "wait", true)?,
        })
    }

    fn rollback(&self, id: InstanceId, given: &Node) -> Result<Step, Problem> {
        self.only(given, &["instance", "to", "force", "skipUndo", "prune", "wait"])?;
        let mut request = Rollback::new(id)
            .force(self.flag(given, "force", false)?)
            .skip_undo(self.flag(given, "skipUndo", false)?)
            .prune(self.flag(given, "prune", false)?);
        if let Some(to) = given.get("to") {
            request = request.to(self
                .text(to)?
                .parse()
                .map_err(|_| self.fault(to, "expected the number of a revision"))?);
        }
        Ok(Step::Request {
            heading: "rollback".into(),
            request: Box::new(request.into()),
            waits: self.flag(given, "wait", true)?,
        })
    }

    fn request(&self, verb: &str, id: InstanceId, given: &Node) -> Result<Step, Problem> {
        self.only(given, &OPTIONS)?;
        let package = Source::Path(
            self.field(given, "package")?.map_or(self.package.into(), |other| self.package.join(other)),
        );
        let mut request = match verb {
            "install" => Request::install(id, package),
            "update" => Request::update(id),
            "upgrade" => Request::upgrade(id, Some(package)),
            "uninstall" => Request::uninstall(id),
            "trigger" => Request::trigger(id, self.needed(given, "plan")?),
            "cancel" => Request::cancel(id),
            _ => Request::retry(id),
        };
        let mut heading = Vec::from_iter(
            [Some(verb), self.field(given, "plan")?, self.field(given, "package")?]
                .into_iter()
                .flatten()
                .map(str::to_owned),
        );
        match given.get("values") {
            None => {}
            Some(Node { content: Content::Map(values), .. }) => {
                for (name, value) in values.iter().map(|entry| (&entry.key, entry.value.to_parameter())) {
                    heading.push(format!("{name}={}", value.trim_end().escape_debug()));
                    request = request.set(name, value);
                }
            }
            Some(other) => return Err(self.fault(other, "values must be a map of names and values")),
        }
        if let Some(policy) = given.get("onFailure") {
            request = request.on_failure(
                self.text(policy)?.parse().map_err(|_| self.fault(policy, "expected hold or rollback"))?,
            );
        }
        for name in self.list(given, "unset")? {
            request = request.unset(self.text(name)?);
        }
        let request =
            self.catalogs.iter().fold(request, Request::catalog).force(self.flag(given, "force", false)?);
        let request =
            request.prune(self.flag(given, "prune", false)?).purge(self.flag(given, "purge", false)?);
        Ok(Step::Request {
            heading: heading.join(" "),
            request: Box::new(request),
            waits: self.flag(given, "wait", true)?,
        })
    }
}
