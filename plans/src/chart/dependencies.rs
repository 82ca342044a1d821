//! Decides which subcharts a set of values turns on, and works out the values that each chart then sees.

use std::borrow::Cow;

use serde_json::Value;

use super::metadata::Dependency;
use super::values::{self, GLOBAL, Nulls, Table};
use super::{Chart, VALUES_FILE};
use crate::memory::{self, Budget};
use crate::package::CHART_FILE;
use crate::problem::Problem;

/// Aliases can multiply a chart at every level.
const MAX_USES: usize = 1000;
const MAX_IMPORT_DEPTH: usize = 30;
/// The conditions of each level are read from a copy of all the values, which is then dropped. This limits those copies.
const MAX_MEBIBYTES_FOR_CONDITIONS: usize = 512;

/// One use of a chart. An alias gives the same chart another name, and other values.
pub(super) struct Used<'a> {
    pub chart: &'a Chart,
    pub name: &'a str,
    pub subcharts: Vec<Used<'a>>,
    /// Those of its declared dependencies that are on.
    pub dependencies: Vec<&'a Dependency>,
    /// The chart's own, and then what it has imported too.
    defaults: Cow<'a, Table>,
}

/// The charts that are on, and the top chart's complete values, which hold each subchart's under its name.
pub(super) fn resolve<'a>(chart: &'a Chart, given: &Table) -> Result<(Used<'a>, Table), Problem> {
    let mut root = Used::new(chart, &chart.metadata.name);
    root.switch(given, "", &mut 0, &Budget::of_mebibytes(MAX_MEBIBYTES_FOR_CONDITIONS))?;
    root.import_values(&Budget::default())?;
    let mut values = given.clone();
    root.complete(&mut values, Nulls::Delete, &Budget::default())?;
    Ok((root, values))
}

impl<'a> Used<'a> {
    fn new(chart: &'a Chart, name: &'a str) -> Self {
        let subcharts = chart.subcharts.iter().map(|it| Self::new(it, &it.metadata.name)).collect();
        Self { chart, name, subcharts, dependencies: Vec::new(), defaults: Cow::Borrowed(&chart.defaults) }
    }

    /// Gives the subcharts their aliases, and drops those that are off. `path` leads to this chart's values.
    fn switch(
        &mut self,
        given: &Table,
        path: &str,
        uses: &mut usize,
        copies: &Budget,
    ) -> Result<(), Problem> {
        let chart = self.chart;
        let declared = &chart.metadata.dependencies;
        let fits = |wanted: &Dependency, found: &Chart| {
            wanted.name == found.metadata.name && wanted.admits(&found.version())
        };
        self.subcharts.retain(|subchart| !declared.iter().any(|wanted| fits(wanted, subchart.chart)));
        for wanted in declared {
            let found = chart.subcharts.iter().find(|found| fits(wanted, found));
            *uses += 1 + found.map_or(0, count_undeclared);
            if *uses > MAX_USES {
                return Err(wanted.problem(format!("a chart may use {MAX_USES} subcharts at most")));
            }
            self.subcharts.extend(found.map(|found| Self::new(found, wanted.used_name())));
        }
        if declared.is_empty() {
            return Ok(());
        }
        let mut values = given.clone();
        self.complete(&mut values, Nulls::Delete, &Budget::default())?;
        self.charge(copies, memory::of_map(&values))?;
        let (on, off): (Vec<_>, Vec<_>) = declared.iter().partition(|wanted| is_on(wanted, &values, path));
        self.dependencies = on;
        self.subcharts.retain(|subchart| off.iter().all(|wanted| wanted.used_name() != subchart.name));
        for subchart in &mut self.subcharts {
            subchart.switch(&values, &format!("{path}{}.", subchart.name), uses, copies)?;
        }
        Ok(())
    }

    /// From the bottom up, and on the defaults alone. The chart's own values win, and then the earlier imports.
    fn import_values(&mut self, budget: &Budget) -> Result<(), Problem> {
        for subchart in &mut self.subcharts {
            subchart.import_values(budget)?;
        }
        if self.dependencies.is_empty() {
            return Ok(());
        }
        let mut defaults = Table::new();
        self.complete(&mut defaults, Nulls::Stay, budget)?;
        let mut imported = Table::new();
        for dependency in &self.dependencies {
            for import in &dependency.imports {
                let source = values::at(&defaults, &format!("{}.{}", dependency.used_name(), import.child));
                let Some(Value::Object(source)) = source else { continue };
                if import.parent.matches('.').count() >= MAX_IMPORT_DEPTH {
                    let message =
                        format!("the `parent` of an import nests more than {MAX_IMPORT_DEPTH} deep");
                    return Err(dependency.problem(message));
                }
                let keys = import.parent.rsplit('.').filter(|_| import.parent != ".");
                let placed = keys
                    .fold(source.clone(), |inner, key| Table::from_iter([(key.to_owned(), inner.into())]));
                self.charge(budget, memory::of_map(&placed))?;
                values::fill(&mut imported, &placed, Nulls::Stay);
            }
        }
        values::fill(&mut defaults, &imported, Nulls::Stay);
        self.defaults = Cow::Owned(defaults);
        Ok(())
    }

    /// Fills in this chart's defaults, and then each subchart's under its name.
    fn complete(&self, values: &mut Table, nulls: Nulls, budget: &Budget) -> Result<(), Problem> {
        // Each use of a chart gets a copy of its `Chart.yaml` too, when it is rendered.
        let metadata_bytes = self.chart.text(CHART_FILE)?.map_or(0, memory::of_json_text);
        self.charge(budget, memory::of_map(&self.defaults) + metadata_bytes)?;
        for (key, default) in &*self.defaults {
            match values.get(key) {
                // At a chart's top level, a given null also deletes a default that is null.
                Some(Value::Null) if nulls == Nulls::Delete => _ = values.remove(key),
                // A null among a subchart's values is meant for that chart's own defaults.
                Some(Value::Object(_)) if self.subcharts.iter().any(|subchart| subchart.name == key) => {
                    values::fill_key(values, key, default, Nulls::Stay);
                }
                _ => values::fill_key(values, key, default, nulls),
            }
        }
        let globals = values.get(GLOBAL).filter(|_| !self.subcharts.is_empty()).cloned();
        for subchart in &self.subcharts {
            let Value::Object(own) = values.entry(subchart.name).or_insert_with(|| Table::new().into())
            else {
                let message =
                    format!("the value {} must be a map, since it is for a subchart", subchart.name);
                return Err(Problem::new(self.chart.path(VALUES_FILE), None, message));
            };
            self.charge(budget, globals.as_ref().map_or(0, memory::of_value))?;
            values::pass_globals(globals.as_ref(), own);
            subchart.complete(own, nulls, budget)?;
        }
        Ok(())
    }

    fn charge(&self, budget: &Budget, bytes: usize) -> Result<(), Problem> {
        if budget.spend(bytes) {
            return Ok(());
        }
        let message =
            format!("the values are too large: over {} MiB with each subchart's copy", budget.mebibytes());
        Err(Problem::new(self.chart.path(VALUES_FILE), None, message))
    }
}

/// The subcharts that come with a chart although nothing declares them. Those that are declared are counted in turn.
fn count_undeclared(chart: &Chart) -> usize {
    let is_declared =
        |subchart: &&Chart| chart.metadata.dependencies.iter().any(|it| it.name == subchart.metadata.name);
    chart.subcharts.iter().filter(|it| !is_declared(it)).map(|it| 1 + count_undeclared(it)).sum()
}

/// The first of its conditions that names a boolean decides. Without one, it is off if a tag is false and none true.
fn is_on(dependency: &Dependency, values: &Table, path: &str) -> bool {
    let conditions = dependency.condition.trim().split(',').filter(|condition| !condition.is_empty());
    let mut decided =
        conditions.filter_map(|condition| values::at(values, &format!("{path}{condition}"))?.as_bool());
    decided.next().unwrap_or_else(|| {
        let tags = dependency.tags.iter().filter_map(|tag| values.get("tags")?.get(tag)?.as_bool());
        tags.reduce(|a, b| a || b).unwrap_or(true)
    })
}
