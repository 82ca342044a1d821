//! Renders all the templates of a chart and of its subcharts.

use std::collections::BTreeSet;

use serde_json::Value as Json;

use super::dependencies::{self, Used};
use super::manifests::{self, Event, Hook, Manifest};
use super::sources::{Source, capabilities, gather, is_partial, release_data};
use super::values::Table;
use super::{Chart, NOTES_FILE, Release, inherit, schema};
use crate::names::InstanceId;
use crate::package::CHART_FILE;
use crate::parallel;
use crate::problem::Problem;
use crate::template::value::{self, Integers, Value};
use crate::template::{Draw, Fault, Lookup, Rendered, Seed, TemplateSet};
use crate::version::{Range, Version};

const NOTES: &str = "NOTES.txt";
/// Helm's limit, which charts count on when they make names.
const MAX_NAME_LENGTH: usize = 53;

/// The instance that a chart is rendered for.
#[derive(Clone, Copy)]
pub struct Subject<'a> {
    pub id: &'a InstanceId,
    /// The values that the user has given.
    pub values: &'a Table,
    pub seed: &'a Seed,
}

#[derive(Default)]
pub struct Rendering {
    /// In Helm's order. Those of `crds/` are not among them.
    pub objects: Vec<Manifest>,
    pub hooks: Vec<Hook>,
    pub notes: String,
    pub warnings: Vec<String>,
    /// Each random value that was made.
    pub(super) draws: Vec<Draw>,
    /// At another time, the same inputs might give something else.
    pub(super) has_read_the_time: bool,
}

/// A rendering or its faults, and in either case the questions that it has asked with `lookup`.
pub struct Attempt {
    pub outcome: Result<Rendering, Vec<Problem>>,
    pub questions: BTreeSet<Lookup>,
}

impl Rendering {
    /// The hooks of an event, in the order in which they run.
    pub fn hooks_of(&self, event: Event) -> Vec<&Hook> {
        let mut hooks: Vec<_> = self.hooks.iter().filter(|hook| hook.events.contains(&event)).collect();
        hooks.sort_by_key(|hook| (hook.weight, hook.name()));
        hooks
    }
}

impl Chart {
    /// Renders the chart. A `lookup` that the release has no answer for finds nothing.
    pub fn attempt(&self, subject: Subject, release: &Release) -> Attempt {
        let mut questions = BTreeSet::new();
        let outcome = self.render(subject, release, &mut questions);
        let locate =
            |problems: Vec<Problem>| problems.into_iter().map(|it| self.package.locate(it)).collect();
        Attempt { outcome: outcome.map_err(locate), questions }
    }

    /// The faults that do not depend on a cluster: in the values, and in the syntax of the templates.
    pub fn check(&self, subject: Subject) -> Result<(), Vec<Problem>> {
        let (root, values) = self.checked_values(subject, &mut Vec::new())?;
        let sources = gather(&root, &values, &[]).map_err(|problem| vec![problem])?;
        parse(&sources).map(drop).map_err(|all| all.into_iter().map(|it| self.package.locate(it)).collect())
    }

    /// The complete values, with every default filled in.
    pub fn complete_values(&self, given: &Table) -> Result<Table, Problem> {
        Ok(dependencies::resolve(self, given)?.1)
    }

    fn checked_values(
        &self,
        subject: Subject,
        warnings: &mut Vec<String>,
    ) -> Result<(Used<'_>, Value), Vec<Problem>> {
        if subject.id.name.len() > MAX_NAME_LENGTH {
            let message =
                format!("the name of a chart's instance may have {MAX_NAME_LENGTH} characters at most");
            return Err(vec![Problem::new(CHART_FILE, None, message)]);
        }
        let (root, values) = dependencies::resolve(self, subject.values).map_err(|problem| vec![problem])?;
        let values = Json::Object(values);
        let problems = schema::check(&root, &values, warnings);
        if problems.is_empty() { Ok((root, value::convert(&values, Integers::Int64))) } else { Err(problems) }
    }

    fn check_kubernetes(&self, release: &Release) -> Result<(), Problem> {
        let Some((wanted, line)) = &self.metadata.kube_version else { return Ok(()) };
        let actual = release.kubernetes_version.split(['-', '+']).next().unwrap_or_default();
        if Range::parse(wanted).is_ok_and(|range| range.admits_in_helm(&Version::new(actual))) {
            return Ok(());
        }
        Err(Problem::new(
            CHART_FILE,
            Some(*line),
            format!("the chart needs Kubernetes {wanted}, and this is {actual}"),
        ))
    }

    fn render(
        &self,
        subject: Subject,
        release: &Release,
        questions: &mut BTreeSet<Lookup>,
    ) -> Result<Rendering, Vec<Problem>> {
        self.check_kubernetes(release).map_err(|problem| vec![problem])?;
        let mut warnings = Vec::new();
        let (root, values) = self.checked_values(subject, &mut warnings)?;
        let shared =
            [("Release", release_data(subject.id, release)), ("Capabilities", capabilities(release))];
        let mut sources = gather(&root, &values, &shared).map_err(|problem| vec![problem])?;
        sources.sort_by_cached_key(|it| std::cmp::Reverse((it.name.matches('/').count(), it.name.clone())));
        let set = parse(&sources)?;

        let (texts, trace) = set.render(subject.seed, release.time, &release.answers, |rendering| {
            let executed = sources.iter().filter(|source| !is_partial(&source.name));
            let rendered = executed.map(|source| Ok((source, rendering.file(&source.name, source.data())?)));
            rendered.collect::<Result<Vec<_>, Fault>>()
        });
        questions.extend(trace.questions);
        if trace.has_mixed_certificates {
            let seed = subject.seed.without_inherited_certificates();
            return self.render(Subject { seed: &seed, ..subject }, release, questions);
        }
        let texts = texts.map_err(|fault| vec![explain(fault, &sources)])?;
        let mut rendering = collect(texts).map_err(|problem| vec![problem])?;
        inherit::restore_fields(&mut rendering, subject.seed);
        Ok(Rendering {
            warnings,
            draws: trace.draws,
            has_read_the_time: trace.has_read_the_time,
            ..rendering
        })
    }
}

/// A later file's definitions replace an earlier one's, so the parent's come last.
fn parse<'a>(sources: &[Source<'a>]) -> Result<TemplateSet<'a>, Vec<Problem>> {
    let mut set = TemplateSet::default();
    for source in sources {
        let in_file = |errors: Vec<crate::problem::LineError>| {
            Vec::from_iter(errors.into_iter().map(|it| it.in_file(&source.path)))
        };
        set.add(&source.name, source.text).map_err(in_file)?;
    }
    Ok(set)
}

/// Puts a fault at the innermost line that is in a file, and lists the calls that have led there.
fn explain(Fault { message, trail }: Fault, sources: &[Source]) -> Problem {
    const LISTED_CALLS: usize = 12;
    let path_of =
        |name: &str| sources.iter().find(|it| it.name == name).map_or(name.to_owned(), |it| it.path.clone());
    let describe = |spot: &crate::template::Spot| {
        let place = match &spot.file {
            Some(name) => format!("{}:{}", path_of(name), spot.line),
            None => format!("line {} of a text for tpl", spot.line),
        };
        spot.definition.as_ref().map_or(place.clone(), |name| format!("{name:?} at {place}"))
    };
    let innermost = trail.iter().find_map(|spot| Some((path_of(spot.file.as_ref()?), spot.line)));
    let (file, line) = innermost.unwrap_or((CHART_FILE.to_owned(), 1));
    let mut calls: Vec<_> = trail.iter().take(LISTED_CALLS).map(describe).collect();
    if trail.len() > LISTED_CALLS {
        calls.push(format!("{} more calls", trail.len() - LISTED_CALLS));
    }
    let chain = (calls.len() > 1).then(|| format!("in {}", calls.join(", called from ")));
    Problem::new(file, Some(line), message).help(chain)
}

fn collect(mut texts: Vec<(&Source, Rendered)>) -> Result<Rendering, Problem> {
    texts.sort_by_key(|(source, _)| &source.name);
    let mut notes = String::new();
    let mut all = Vec::new();
    for (source, rendered) in texts.extract_if(.., |(source, _)| source.name.ends_with(NOTES)) {
        if source.path == NOTES_FILE {
            notes = rendered.text;
        }
    }
    let budget = manifests::budget();
    let plain: Vec<&str> = texts.iter().map(|(_, rendered)| rendered.text.as_str()).collect();
    let bytes = plain.iter().map(|text| text.len()).sum();
    let parsed = parallel::map(&plain, bytes, |text| manifests::rendered_documents(text, &budget));
    for ((source, rendered), documents) in texts.iter().zip(parsed) {
        let documents = documents.map_err(|error| {
            Problem::new(
                &source.path,
                Some(rendered.source_line(error.line)),
                format!("once rendered, {}", error.message),
            )
        })?;
        let manifest =
            |(object, line)| Manifest { object, file: source.path.clone(), line: rendered.source_line(line) };
        all.extend(documents.into_iter().map(manifest));
    }
    let (objects, hooks) = manifests::sort(all);
    Ok(Rendering { objects, hooks, notes, ..Rendering::default() })
}
