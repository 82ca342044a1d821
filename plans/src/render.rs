//! Renders a package's templates for one instance, at one place in a plan.

use std::cell::OnceCell;

use serde_json::{Map, Value, json};

use crate::memory::Budget;
use crate::names::{InstanceId, check_object, honour_namespace, text, unpack_lists};
use crate::operator::{Operator, Pipe, Resources, Task, TemplateIx};
use crate::package::{Dialect, OPERATOR_FILE};
use crate::params::{Parameter, Values, read_values};
use crate::plan::Place;
use crate::problem::{LineError, Problem, suggest};
use crate::sealed::has_a_seal;
use crate::spec::Spec;
use crate::template::{self, Inline, RenderContext, Rendered, Template};
use crate::time::Time;
use crate::variables::{Previous, Variables};
use crate::{chart, pipe, yaml};

pub struct Renderer<'a> {
    id: &'a InstanceId,
    spec: &'a Spec,
    place: Place<'a>,
    variables: Option<&'a Variables>,
    /// The data for a template that may read any parameter.
    all_data: OnceCell<Result<template::Value, LineError>>,
    now: Time,
    /// The memory of all the documents so far, which have one limit.
    budget: Budget,
}

impl<'a> Renderer<'a> {
    pub fn new(id: &'a InstanceId, spec: &'a Spec, place: Place<'a>) -> Self {
        let now = spec.seed.born;
        Self { id, spec, place, variables: None, all_data: OnceCell::new(), now, budget: Budget::default() }
    }

    /// Sets what the run has learnt so far. Only packages in Phaseline's own format see it.
    pub fn knowing(self, variables: &'a Variables) -> Self {
        Self { variables: Some(variables), ..self }
    }

    fn data(&self, is_wanted: impl Fn(&Parameter) -> bool) -> Result<template::Value, LineError> {
        let operator = self.spec.operator();
        let params = operator.parameters.iter().filter(|parameter| is_wanted(parameter));
        let param = |parameter: &Parameter| {
            let value = parameter.for_template(&self.spec.values, &self.spec.secret_texts);
            Ok((parameter.name.clone(), value.map_err(|why| LineError::new(1, why))?))
        };
        let mut params: Value = params.map(param).collect::<Result<_, LineError>>()?;
        if operator.package.dialect() == Dialect::Kudo {
            // KUDO reads a list or a map through JSON, in which every number is a float.
            yaml::make_numbers_floats(&mut params);
        }
        let mut data = json!({
            "Name": self.id.name,
            "Namespace": self.id.namespace,
            "OperatorName": operator.listing.name,
            "OperatorVersion": operator.listing.version.as_str(),
            "AppVersion": operator.listing.app_version.as_ref().map_or("", |version| version.as_str()),
            "PlanName": self.place.plan,
            "PhaseName": self.place.phase,
            "StepName": self.place.step,
            "Params": params,
            "Pipes": self.spec.pipes,
        });
        if operator.package.dialect() == Dialect::V1 {
            let none = Variables::default();
            let variables = self.variables.unwrap_or(&none);
            data["RunID"] = variables.run.into();
            data["Previous"] =
                variables.previous.as_deref().map_or(Value::Null, |it| previous_for_templates(it, self.spec));
            data["Outputs"] = variables.outputs_as_json();
            if let Some(item) = &variables.item {
                data["Item"] = Value::clone(&item.value);
                data["Index"] = item.index.into();
            }
        }
        Ok(template::from_json(&data))
    }

    /// `file` names the template's random call sites.
    fn run(&self, template: &Template, file: &str) -> Result<Rendered, LineError> {
        let context = RenderContext { seed: self.spec.seed.clone(), file: file.to_owned(), now: self.now };
        let mentions = &template.mentions;
        let is_in_a_loop = self.variables.is_some_and(|variables| variables.item.is_some());
        if is_in_a_loop && !mentions.all_params && !mentions.whole_data {
            // The loop's list is often a parameter, and reading it again for every item would be quadratic.
            return template.render(&self.data(|it| mentions.params.contains_key(&it.name))?, context);
        }
        if mentions.changes_maps {
            return template.render(&self.data(|_| true)?, context);
        }
        template.render(
            self.all_data.get_or_init(|| self.data(|_| true)).as_ref().map_err(Clone::clone)?,
            context,
        )
    }

    /// Renders the strings of a value in `operator.yaml`.
    pub fn inline(&self, value: &Inline) -> Result<Value, Problem> {
        value.render(&|template, key, first_line| match self.run(template, key) {
            Ok(rendered) => Ok(rendered.text),
            Err(error) => {
                let line = first_line + error.line.saturating_sub(1);
                Err(self.spec.operator().package.locate(Problem::new(
                    OPERATOR_FILE,
                    Some(line),
                    error.message,
                )))
            }
        })
    }

    /// Sets what `now` gives, which is otherwise the time of the install.
    pub fn at(self, now: Time) -> Self {
        Self { now, ..self }
    }

    pub(crate) fn problem(&self, template: TemplateIx, error: LineError) -> Problem {
        let operator = self.spec.operator();
        operator.package.locate(error.in_file(&operator[template].path))
    }

    pub fn text(&self, template: TemplateIx) -> Result<Rendered, Problem> {
        let file = &self.spec.operator()[template];
        self.run(&file.template, &file.path).map_err(|error| {
            let missing = error.message.strip_prefix(template::NO_SUCH_KEY).map(|key| key.trim_matches('"'));
            let names = self.spec.operator().parameters.iter().map(|parameter| parameter.name.as_str());
            let help =
                missing.and_then(|key| suggest(key, names.chain(self.spec.pipes.keys().map(String::as_str))));
            self.problem(template, error).help(help)
        })
    }

    /// The YAML documents that a template gives, each with its line in the template.
    pub fn documents(&self, template: TemplateIx) -> Result<Vec<(Value, usize)>, Problem> {
        let rendered = self.text(template)?;
        let mut documents = Vec::new();
        let mut lines_before = 0;
        // KUDO's boundary. It shows in a block scalar at a document's end, which loses its newline.
        for part in rendered.text.split("\n---") {
            let source_line = |line| rendered.source_line(lines_before + line);
            let node = yaml::parse_within(part, &self.budget).map_err(|error| {
                self.problem(
                    template,
                    LineError::new(source_line(error.line), format!("once rendered, {}", error.message)),
                )
            })?;
            let line = source_line(node.line);
            let value = node.into_json();
            if !value.is_null() && value != json!({}) {
                documents.push((value, line));
            }
            lines_before += part.matches('\n').count() + 1;
        }
        Ok(documents)
    }

    /// The objects of some templates. Each has a version, a kind and a usable name.
    pub fn objects(&self, Resources(templates): &Resources) -> Result<Vec<Value>, Problem> {
        let mut objects = Vec::new();
        for &template in templates {
            objects.extend(self.objects_with_lines(template)?.into_iter().map(|(object, _)| object));
        }
        Ok(objects)
    }

    /// The objects of one template, each with the line of its document.
    pub(crate) fn objects_with_lines(&self, template: TemplateIx) -> Result<Vec<(Value, usize)>, Problem> {
        let mut objects = Vec::new();
        for (document, line) in self.documents(template)? {
            for mut object in unpack_lists(document) {
                self.admit(&mut object).map_err(|why| self.problem(template, LineError::new(line, why)))?;
                objects.push((object, line));
            }
        }
        Ok(objects)
    }

    /// Checks a manifest. In KUDO's dialect it goes into the instance's namespace, whichever it names.
    pub fn admit(&self, manifest: &mut Value) -> Result<(), String> {
        check_object(manifest)?;
        match self.spec.operator().package.dialect() {
            Dialect::Kudo => Ok(()),
            Dialect::V1 | Dialect::Helm => honour_namespace(manifest, &self.id.namespace),
        }
    }

    pub fn pipe_pod(&self, task: &Task, pipe: &Pipe) -> Result<Value, Problem> {
        let name = pipe::pod_name(self.id, &self.spec.pipes, self.place, &task.name);
        let (pod, line) = match <[_; 1]>::try_from(self.documents(pipe.pod)?) {
            Ok([only]) => only,
            Err(_) => (Value::Null, 1),
        };
        let pod = pipe::complete_pod(pod, pipe, &name).and_then(|pod| check_object(&pod).map(|()| pod));
        pod.map_err(|why| self.problem(pipe.pod, LineError::new(line, why)))
    }

    /// The values that a parameter file gives a child.
    pub fn values(&self, template: Option<TemplateIx>, child: &Operator) -> Result<Values, Problem> {
        let Some(template) = template else { return Ok(Values::new()) };
        let rendered = self.text(template)?;
        // The child stores its values, so it too gets seals in place of what came from a Secret.
        let sealer = self.spec.sealer();
        let read = match child.chart {
            Some(_) => chart::values::read(&rendered.text).map(|mut values| {
                values.values_mut().for_each(|value| sealer.seal_json(value));
                chart::settings::as_request(values)
            }),
            None => read_values(&rendered.text).map(|mut values| {
                for (name, value) in &mut values {
                    let sealed = sealer.seal(value);
                    if sealed != *value && !child.decides_by(name) {
                        *value = sealed;
                    }
                }
                values
            }),
        };
        read.map_err(|error| {
            self.problem(template, LineError::new(rendered.source_line(error.line), error.message))
        })
    }

    /// A problem at the line of a task.
    pub fn blame(&self, task: &Task, error: &dyn std::fmt::Display) -> Problem {
        let problem = Problem::new(OPERATOR_FILE, Some(task.line), format!("task {:?}: {error}", task.name));
        self.spec.operator().package.locate(problem)
    }

    /// The instance's namespace, from the package's `namespaceManifest` if it has one.
    pub fn namespace(&self) -> Result<Value, Problem> {
        let mut namespace =
            json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": self.id.namespace}});
        let Some(template) = self.spec.operator().namespace_manifest else { return Ok(namespace) };
        for (manifest, line) in self.documents(template)? {
            if text(&manifest, "/kind") != "Namespace" {
                return Err(
                    self.problem(template, LineError::new(line, "the namespaceManifest must be a Namespace"))
                );
            }
            for key in ["labels", "annotations"] {
                if let Some(map) = manifest["metadata"].get(key) {
                    namespace["metadata"][key] = map.clone();
                }
            }
        }
        Ok(namespace)
    }
}

/// As in `.Params`, a parameter is a string unless it is a list or a map. One that came from a Secret is
/// missing unless `spec` has the same, since its earlier text is stored nowhere.
fn previous_for_templates(previous: &Previous, spec: &Spec) -> Value {
    let param = |(name, text): (&String, &String)| {
        let value = match previous.typed.get(name) {
            _ if has_a_seal(text) && spec.values.get(name) != Some(text) => return None,
            _ if has_a_seal(text) => {
                spec.operator().parameter(name)?.for_template(&spec.values, &spec.secret_texts).ok()?
            }
            Some(structure @ (Value::Array(_) | Value::Object(_))) => structure.clone(),
            _ => text.as_str().into(),
        };
        Some((name.clone(), value))
    };
    let params: Map<_, _> = previous.texts.iter().filter_map(param).collect();
    json!({"OperatorVersion": previous.operator_version, "AppVersion": previous.app_version, "Params": params})
}
