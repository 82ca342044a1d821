//! Reads the `tasks` of `operator.yaml` into typed specs.

use std::collections::BTreeMap;

use serde_json::json;
use strum::VariantNames;

use super::parameters::Declared;
use super::reader::Reader;
use super::templates::Templates;
use super::{CustomKinds, dialect, operations, outputs};
use crate::names::check_label;
use crate::operator::{
    Child, Dummy, KUDO_KINDS, ParameterIx, Pipe, PipeOutput, RUNBOOK_KINDS, Repeat, Resources, Task,
    TaskSpec, Toggle,
};
use crate::pipe::name_part;
use crate::plan::TaskIx;
use crate::version::{Policy, Range};
use crate::yaml::{Content, Node};

pub(super) struct Context<'a> {
    pub templates: &'a mut Templates,
    /// `None` if `params.yaml` is unreadable, which is reported already.
    pub parameters: Option<&'a [Declared]>,
    pub kinds: &'a dyn CustomKinds,
    /// Whether the keys and kinds of runbooks are read.
    pub is_runbook: bool,
}

pub(super) struct Tasks {
    pub compiled: Vec<Task>,
    /// A faulty task has a name and no index, so that its uses are not reported as well.
    pub by_name: BTreeMap<String, Option<TaskIx>>,
}

impl Tasks {
    /// Works out what the task reads, and gives it its index.
    pub fn add(&mut self, mut task: Task, templates: &Templates) -> TaskIx {
        let files = task.spec.templates().into_iter().map(|file| &templates.parsed[file.0].template);
        for template in files.chain(task.spec.inline_templates()) {
            task.reads.include(&template.mentions.variables);
        }
        for expression in task.spec.expressions().into_iter().chain(task.outputs.iter().map(|it| &it.value)) {
            task.reads.include(&expression.reads);
        }
        self.compiled.push(task);
        TaskIx(self.compiled.len() - 1)
    }
}

pub(super) fn read(reader: &mut Reader, root: &Node, context: Context) -> Tasks {
    let mut tasks = Tasks { compiled: Vec::new(), by_name: BTreeMap::new() };
    let named = reader.named(root, "tasks", "task");
    let mut specs = Specs { reader, context, pipe_keys: BTreeMap::new() };
    for (name, node) in named {
        let index = specs.task(name, node).map(|task| tasks.add(task, specs.context.templates));
        tasks.by_name.insert(name.to_owned(), index);
    }
    tasks
}

struct Specs<'a> {
    reader: &'a mut Reader,
    context: Context<'a>,
    pipe_keys: BTreeMap<String, usize>,
}

impl Specs<'_> {
    fn task(&mut self, name: &str, node: &Node) -> Option<Task> {
        let spec = self.spec(name, node);
        let is_runbook = self.context.is_runbook;
        let outputs = if is_runbook { outputs::outputs(self.reader, node) } else { Vec::new() };
        let repeat = if is_runbook { self.reader.word(node, "repeat", Repeat::VARIANTS) } else { None };
        let spec = spec?;
        let may_reuse = matches!(
            spec,
            TaskSpec::Apply(_) | TaskSpec::Toggle(_) | TaskSpec::Pipe(_) | TaskSpec::Custom { .. }
        );
        if repeat.is_some() && !may_reuse {
            let help = "give its step a `when`, to keep it from running".to_owned();
            self.reader.error(
                node.line,
                "`repeat` is for Jobs and Pipes, and this task has neither",
                Some(help),
            );
        }
        Some(Task { line: node.line, outputs, repeat, ..Task::own(name, spec) })
    }

    fn spec(&mut self, name: &str, node: &Node) -> Option<TaskSpec> {
        let what = format!("task {name:?}");
        let (kind, kind_line) = self.reader.required_text(node, "kind", &what)?;
        let empty = Node { line: node.line, content: Content::Map(Vec::new()) };
        let spec = self.reader.map(node, "spec").unwrap_or(&empty);
        Some(match kind {
            "Apply" => TaskSpec::Apply(self.resources(spec, &what)),
            "Delete" => TaskSpec::Delete(self.resources(spec, &what)),
            "Toggle" => {
                let resources = self.resources(spec, &what);
                let parameter = self.reader.required_text(spec, "parameter", &what)?;
                TaskSpec::Toggle(Toggle { parameter: self.parameter(parameter)?, resources })
            }
            "Dummy" => {
                let [error, fatal, done] =
                    ["wantErr", "fatal", "done"].map(|key| self.reader.flag(spec, key) == Some(true));
                TaskSpec::Dummy(match (error, fatal, done) {
                    (true, true, _) => Dummy::Fatal,
                    (true, false, _) => Dummy::Outage,
                    (false, _, true) => Dummy::Done,
                    (false, _, false) => Dummy::Wait,
                })
            }
            "Pipe" => TaskSpec::Pipe(self.pipe(spec, &what)?),
            "KudoOperator" => TaskSpec::Child(Box::new(self.child(spec, &what)?)),
            // KUDO's format has no further kinds, and an embedder's kind wins over a runbook's of the same
            // name.
            _ if !self.context.is_runbook || self.context.kinds.names().contains(&kind) => {
                self.custom(kind, kind_line, spec, &what)?
            }
            "Child" => TaskSpec::Child(Box::new(self.child(spec, &what)?)),
            other => match other.parse() {
                Ok(kind) => {
                    let operation = operations::read(self.reader, self.context.templates, kind, name, spec)?;
                    TaskSpec::Operation(Box::new(operation))
                }
                Err(_) => self.custom(kind, kind_line, spec, &what)?,
            },
        })
    }

    fn resources(&mut self, spec: &Node, what: &str) -> Resources {
        if !matches!(&spec.content, Content::Map(entries) if entries.iter().any(|entry| entry.key == "resources"))
        {
            self.reader.error(spec.line, format!("{what} needs `spec.resources`"), None);
        }
        let found = self.reader.list(spec, "resources").iter().filter_map(|item| {
            let name = self.reader.scalar(item, "a resource")?;
            self.context.templates.find(self.reader, name)
        });
        Resources(found.collect())
    }

    fn parameter(&mut self, (wanted, line): (&str, usize)) -> Option<ParameterIx> {
        let names = self.context.parameters?.iter().map(|declared| declared.parameter.name.as_str());
        let index = names.clone().position(|name| name == wanted);
        if index.is_none() {
            self.reader.unknown("parameter", (wanted, line), names);
        }
        index.map(ParameterIx)
    }

    fn pipe(&mut self, spec: &Node, what: &str) -> Option<Pipe> {
        let pod = self.reader.required_text(spec, "pod", what);
        let pod = pod.and_then(|name| self.context.templates.find(self.reader, name));
        let items = self.reader.list(spec, "pipe");
        if items.is_empty() {
            self.reader.error(spec.line, format!("{what} needs at least one file under `pipe`"), None);
        }
        let outputs = items.iter().filter_map(|item| self.output(item)).collect();
        Some(Pipe { pod: pod?, outputs })
    }

    fn output(&mut self, item: &Node) -> Option<PipeOutput> {
        const WHAT: &str = "a piped file";
        self.reader.is_map(item, WHAT).then_some(())?;
        let key = self.reader.required_text(item, "key", WHAT);
        let kind = self.reader.required_text(item, "kind", WHAT);
        let kind = kind.and_then(|_| self.reader.word(item, "kind", &["Secret", "ConfigMap"]));
        let (path, is_env_file) = match (self.reader.text(item, "file"), self.reader.text(item, "envFile")) {
            (Some((path, _)), None) => (path, false),
            (None, Some((path, _))) => (path, true),
            _ => {
                self.reader.error(item.line, format!("{WHAT} needs either `file` or `envFile`"), None);
                return None;
            }
        };
        let (key, line) = key?;
        if name_part(key).is_empty() {
            self.reader.error(line, "a pipe key needs a letter or a digit", None);
        } else if let Some(first) = self.pipe_keys.insert(name_part(key), line) {
            self.reader.error(line, format!("pipe key {key:?} is too like the one on line {first}"), None);
        }
        Some(PipeOutput { key: key.to_owned(), kind: kind?, path: path.to_owned(), is_env_file })
    }

    fn child(&mut self, spec: &Node, what: &str) -> Option<Child> {
        let package = self.reader.required_text(spec, "package", what);
        let instance_name = self.reader.text(spec, "instanceName").map(|(name, line)| {
            if let Err(why) = check_label(name) {
                self.reader.error(line, format!("{name:?} cannot name an instance"), Some(why));
            }
            name.to_owned()
        });
        let file = self.reader.text(spec, "parameterFile");
        let parameter_file = file.and_then(|name| self.context.templates.find(self.reader, name));
        let enabling_parameter =
            self.reader.text(spec, "enablingParameter").and_then(|name| self.parameter(name));
        let app_version = self.reader.text(spec, "appVersion").map(|(text, _)| text);
        let plan = self.reader.text(spec, "plan").map(|(text, _)| text.to_owned());
        let version = super::listing::range(self.reader, spec, "operatorVersion");
        let versions =
            Policy { version, app_version: app_version.map(Range::parse_or_literal), ..Policy::default() };

        let package = package?.0.to_owned();
        Some(Child { package, versions, instance_name, parameter_file, plan, enabling_parameter })
    }

    fn custom(&mut self, kind: &str, line: usize, spec: &Node, what: &str) -> Option<TaskSpec> {
        let value = if spec.is_null() { json!({}) } else { spec.clone().into_json() };
        match self.context.kinds.check(kind, &value) {
            Some(Ok(())) => return Some(TaskSpec::Custom { kind: kind.to_owned(), spec: value }),
            Some(Err(why)) => self.reader.error(spec.line, format!("{what}: {why}"), None),
            None if RUNBOOK_KINDS.contains(&kind) => {
                let message = format!("KUDO's format has no task kind {:?}", kind);
                self.reader.error(line, message, dialect::how_to_turn_on_runbooks());
            }
            None => {
                let newer = RUNBOOK_KINDS.into_iter().filter(|_| self.context.is_runbook);
                let known = KUDO_KINDS.into_iter().chain(newer).chain(self.context.kinds.names());
                self.reader.unknown("task kind", (kind, line), known);
            }
        }
        None
    }
}
