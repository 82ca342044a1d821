//! Reads a fleet file as a whole. Every environment is checked, and the chosen one is put over the entries.

use std::collections::BTreeMap;

use super::entry::Draft;
use super::order::find_cycle;
use super::reader::{ReadFile, Reader};
use super::{DEFAULT_MAX_PARALLEL, Entry, Fleet, MAX_ENTRIES};
use crate::names::InstanceId;
use crate::package::API_VERSION;
use crate::problem::{Problem, suggest};
use crate::schema;
use crate::yaml::{self, Content, Node};

const KIND: &str = "Fleet";
const MOST_NAMED_IN_A_CYCLE: usize = 20;

/// What a fleet depends on, beside its file's text.
pub struct Setting<'a> {
    /// How messages name the file.
    pub file: &'a str,
    pub environment: Option<&'a str>,
    pub default_namespace: &'a str,
    pub read_file: ReadFile<'a>,
}

/// The kubeconfig context of an environment. It is needed before the file can be [read], which reports any fault.
pub fn context_of(text: &str, environment: &str) -> Option<String> {
    let root = yaml::parse(text).ok()?;
    Some(root.get("environments")?.get(environment)?.get("context")?.text()?.to_owned())
}

pub fn read(text: &str, setting: &Setting) -> Result<Fleet, Vec<Problem>> {
    let root = yaml::parse(text).map_err(|error| vec![error.in_file(setting.file)])?;
    let mut reader = Reader {
        file: setting.file,
        read_file: setting.read_file,
        problems: Vec::new(),
        value_files: Default::default(),
    };
    if !reader.check_heading(&root) {
        return Err(reader.problems);
    }
    reader.problems = schema::odd_keys_of_a_fleet(setting.file, &root);
    let name = reader.required_text(&root, "name").and_then(|_| reader.label(&root, "name"));
    let max_parallel = reader.max_parallel(&root);
    let (mut drafts, nodes) = reader.drafts(&root, setting.default_namespace);
    let names = reader.names(&drafts);
    let overrides = reader.environments(&root, setting.environment, &names, &drafts);

    for (place, draft) in drafts.iter_mut().enumerate() {
        let overriding = overrides.get(&place).copied();
        if let Some(node) = overriding {
            reader.read_over(draft, node);
        }
        if draft.is_enabled {
            for node in [nodes[place]].into_iter().chain(overriding) {
                reader.read_values(&mut draft.entry, node);
            }
        }
    }
    let entries = reader.enabled_entries(drafts, &names);
    let mut problems = reader.problems;
    problems.sort();
    problems.dedup();
    match name {
        Some(name) if problems.is_empty() => Ok(Fleet {
            name: name.to_owned(),
            file: setting.file.to_owned(),
            default_namespace: setting.default_namespace.to_owned(),
            environment: setting.environment.map(str::to_owned),
            max_parallel,
            entries,
        }),
        _ => Err(problems),
    }
}

/// The places of the entries, by what a `needs` or an environment may call them.
struct Names {
    by_id: BTreeMap<String, usize>,
    by_name: BTreeMap<String, Vec<usize>>,
}

impl Reader<'_> {
    /// Tells whether the file is meant to be a fleet at all.
    fn check_heading(&mut self, root: &Node) -> bool {
        let text = |key| root.get(key).and_then(Node::text);
        if root.is_null() {
            self.report(1, "the file is empty");
        } else if text("apiVersion") != Some(API_VERSION) || text("kind") != Some(KIND) {
            self.report(root.line, format!("a fleet has `apiVersion: {API_VERSION}` and `kind: {KIND}`"));
        }
        self.problems.is_empty()
    }

    fn max_parallel(&mut self, root: &Node) -> usize {
        let Some((text, line)) = self.text(root, "maxParallel") else { return DEFAULT_MAX_PARALLEL };
        let count = text.parse().unwrap_or(0);
        if count == 0 {
            self.report(line, "maxParallel must be a whole number, from 1 up");
        }
        count
    }

    /// The entries as they are without an environment, and their nodes.
    fn drafts<'n>(&mut self, root: &'n Node, default_namespace: &str) -> (Vec<Draft<'n>>, Vec<&'n Node>) {
        let mut drafts = Vec::new();
        let mut nodes = Vec::new();
        if root.get("instances").is_none() {
            self.report(root.line, "instances is missing; a fleet that has none says `instances: []`");
        }
        let files_namespace = self.label(root, "namespace");
        for (place, node) in self.list(root, "instances").iter().enumerate() {
            if place == MAX_ENTRIES {
                self.report(node.line, format!("a fleet may have {MAX_ENTRIES} instances at most"));
                break;
            }
            if !matches!(node.content, Content::Map(_)) {
                self.report(node.line, "an instance must be a map, with a name and a package");
                continue;
            }
            self.required_text(node, "package");
            let namespace = self.label(node, "namespace").or(files_namespace);
            let Some(name) = self.required_text(node, "name").and_then(|_| self.label(node, "name")) else {
                continue;
            };
            let entry = Entry {
                id: InstanceId::new(namespace.unwrap_or(default_namespace), name),
                line: node.line,
                is_in_default_namespace: namespace.is_none(),
                package: String::new(),
                needs: Vec::new(),
                values: Default::default(),
                values_from: BTreeMap::new(),
                policies: Default::default(),
                allowances: Default::default(),
            };
            let mut draft = Draft { entry, is_enabled: true, needs: Vec::new() };
            self.read_over(&mut draft, node);
            drafts.push(draft);
            nodes.push(node);
        }
        (drafts, nodes)
    }

    fn names(&mut self, drafts: &[Draft]) -> Names {
        let mut names = Names { by_id: BTreeMap::new(), by_name: BTreeMap::new() };
        for (place, Draft { entry, .. }) in drafts.iter().enumerate() {
            match names.by_id.get(&entry.id.to_string()) {
                Some(&first) => {
                    let first_line = drafts[first].entry.line;
                    self.report(entry.line, format!("{} is listed on line {first_line} already", entry.id));
                }
                None => {
                    names.by_id.insert(entry.id.to_string(), place);
                    names.by_name.entry(entry.id.name.clone()).or_default().push(place);
                }
            }
        }
        names
    }

    /// The entry that is called `NAMESPACE/NAME`, or `NAME` if that is in `namespace` or is the only one.
    fn find(&mut self, names: &Names, called: &str, line: usize, namespace: &str) -> Option<usize> {
        let by_id = names.by_id.get(called).or_else(|| names.by_id.get(&format!("{namespace}/{called}")));
        match (by_id, names.by_name.get(called).map(Vec::as_slice)) {
            (Some(&place), _) | (None, Some(&[place])) => return Some(place),
            (None, Some(_)) => self
                .report(line, format!("several instances are called {called}, so write NAMESPACE/{called}")),
            (None, None) => {
                self.report_with_help(line, format!("the fleet has no instance {called:?}"), || {
                    suggest(called, names.by_id.keys().chain(names.by_name.keys()).map(String::as_str))
                })
            }
        }
        None
    }

    /// Checks every environment, and gives what the `chosen` one says of each entry.
    fn environments<'n>(
        &mut self,
        root: &'n Node,
        chosen: Option<&str>,
        names: &Names,
        drafts: &[Draft<'n>],
    ) -> BTreeMap<usize, &'n Node> {
        let environments = self.map(root, "environments");
        let mut of_chosen = None;
        for environment in environments {
            self.entries(&environment.value, "an environment");
            self.text(&environment.value, "context");
            let mut overrides = BTreeMap::new();
            for overriding in self.map(&environment.value, "instances") {
                self.entries(&overriding.value, "what an environment says of an instance");
                let Some(place) = self.find(names, &overriding.key, overriding.line, "") else { continue };
                let mut draft = drafts[place].clone();
                self.read_over(&mut draft, &overriding.value);
                for (need, line) in draft.needs {
                    self.find(names, need, line, &draft.entry.id.namespace);
                }
                if overrides.insert(place, &overriding.value).is_some() {
                    self.report(overriding.line, format!("this environment names {} twice", draft.entry.id));
                }
            }
            if chosen == Some(&environment.key) {
                of_chosen = Some(overrides);
            }
        }
        if let Some(chosen) = chosen
            && of_chosen.is_none()
        {
            let line = environments.first().map_or(root.line, |first| first.line);
            self.report_with_help(line, format!("there is no environment {chosen:?}"), || {
                suggest(chosen, environments.iter().map(|environment| environment.key.as_str()))
            });
        }
        of_chosen.unwrap_or_default()
    }

    /// Turns the names in `needs` into places among the enabled entries.
    fn enabled_entries(&mut self, drafts: Vec<Draft>, names: &Names) -> Vec<Entry> {
        let mut places = 0..;
        let new_places: Vec<_> =
            drafts.iter().map(|draft| draft.is_enabled.then(|| places.next()).flatten()).collect();
        let mut entries = Vec::new();
        let mut lines_of_needs = Vec::new();
        for Draft { mut entry, is_enabled, needs } in drafts {
            let line_of_needs = needs.first().map_or(entry.line, |(_, line)| *line);
            for (need, line) in needs {
                let Some(place) = self.find(names, need, line, &entry.id.namespace) else { continue };
                match new_places[place] {
                    Some(place) => entry.needs.push(place),
                    None if is_enabled => {
                        self.report(line, format!("{} needs {need}, which is not enabled", entry.id))
                    }
                    None => {}
                }
            }
            entry.needs.sort_unstable();
            entry.needs.dedup();
            if is_enabled {
                entries.push(entry);
                lines_of_needs.push(line_of_needs);
            }
        }
        if let Some(cycle) = find_cycle(&entries) {
            let round = cycle.iter().chain(&cycle[..1]).take(MOST_NAMED_IN_A_CYCLE);
            let round: Vec<_> = round.map(|place| entries[*place].id.to_string()).collect();
            self.report(lines_of_needs[cycle[0]], format!("the needs form a cycle: {}", round.join(" -> ")));
        }
        entries
    }
}
