//! What an instance is meant to be: a resolved tree of packages, and values.

mod tree;
mod values;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

pub use self::tree::{MAX_DEPTH, MAX_PACKAGES, Tree};
pub use self::values::{Edit, Settings};
use crate::chart::settings;
use crate::chart::values::Table;
use crate::names::InstanceId;
use crate::operator::{Child, Operator, ParameterIx};
use crate::params::{Parameter, ValueError, Values, parse_bool};
use crate::pipe;
use crate::problem::Problem;
use crate::sealed::{Seal, Sealer, SecretTexts};
use crate::template::Seed;

/// The packages and values of a revision, with what its generated values depend on.
#[derive(Clone, Debug, PartialEq)]
pub struct Spec {
    pub tree: Arc<Tree>,
    /// The values that were set. Other parameters follow the package's defaults.
    pub values: Values,
    /// The object behind each `.Pipes` key. A name, once given, outlasts upgrades.
    pub pipes: BTreeMap<String, String>,
    pub seed: Seed,
    /// On the way through an upgrade of several hops: the values of parameters that an earlier
    /// version had and this one lacks. A later hop that has them again takes them up.
    pub carried: Settings,
    /// What has been read of the values that come from Secrets. It is never stored.
    pub secret_texts: SecretTexts,
}

/// What an instance's random values and Pipe outputs depend on. It must last as long as the data does.
#[derive(Clone, Debug, PartialEq)]
pub struct Generated {
    pub seed: Seed,
    pub pipes: BTreeMap<String, String>,
}

impl Spec {
    pub fn operator(&self) -> &Operator {
        &self.tree.operator
    }

    /// The spec that follows from `before`, if there is one, under these packages and this edit.
    pub fn next(
        id: &InstanceId,
        before: Option<&Self>,
        tree: Arc<Tree>,
        edit: &Edit,
    ) -> Result<Self, Vec<ValueError>> {
        let operator = &*tree.operator;
        let earlier = before.map(Self::settings);
        let values = values::edited(operator, earlier.as_ref(), edit)?;
        let secret_texts = before.map(|before| before.secret_texts.clone()).unwrap_or_default();
        let carried = Settings::default();
        if operator.chart.is_some() {
            let seed = before.map(|before| before.seed.clone()).unwrap_or_default();
            return Ok(Self { tree, values, pipes: BTreeMap::new(), seed, carried, secret_texts });
        }

        let pipes = pipe::outputs(id, operator).into_iter().map(|(key, output)| (key, output.name)).collect();
        let spec = Self { tree, values, pipes, seed: Seed::default(), carried, secret_texts };
        Ok(match before {
            Some(before) if before.tree == spec.tree => Self { values: spec.values, ..before.clone() },
            Some(before) if pipe::has_own_names(&before.pipes) => {
                spec.with_own_output_names(id).with_generated(&before.generated())
            }
            Some(before) => spec.with_generated(&before.generated()),
            None => spec,
        })
    }

    /// Makes this the spec of a hop on the way. It carries the values and Pipe outputs of `before` that its
    /// version lacks.
    pub fn carrying(mut self, before: &Self) -> Self {
        let mut carried = before.settings();
        carried.set.retain(|name, _| self.operator().parameter(name).is_none());
        carried.effective.retain(|name, _| self.operator().parameter(name).is_none());
        self.pipes.extend(before.pipes.clone());
        Self { carried, ..self }
    }

    /// This spec with some values replaced, unchecked.
    pub fn with(&self, values: &Values) -> Self {
        let mut spec = self.clone();
        spec.values.extend(values.clone());
        spec
    }

    /// The seals of the values that come from Secrets.
    pub fn seals(&self) -> BTreeSet<Seal> {
        Seal::all_in(self.values.values())
    }

    /// What replaces the texts of those values with their seals, in anything that has been rendered from them.
    pub fn sealer(&self) -> Sealer {
        let has_read_any = !self.secret_texts.all().is_empty();
        self.secret_texts.sealer(&if has_read_any { self.seals() } else { BTreeSet::new() })
    }

    /// The values that a chart renders with.
    pub fn chart_values(&self) -> Result<Table, Vec<Problem>> {
        let mut values = settings::decode(&self.values);
        let unsealed = values.values_mut().try_for_each(|value| self.secret_texts.unseal_json(value));
        unsealed.map_err(|why| vec![Problem::new("values", None, why)])?;
        Ok(values)
    }

    pub fn generated(&self) -> Generated {
        Generated { seed: self.seed.clone(), pipes: self.pipes.clone() }
    }

    /// This spec with the seed, and the names of Pipe outputs, that were in use before.
    pub fn with_generated(mut self, generated: &Generated) -> Self {
        for (key, name) in &mut self.pipes {
            if let Some(earlier) = generated.pipes.get(key) {
                name.clone_from(earlier);
            }
        }
        Self { seed: generated.seed.clone(), ..self }
    }

    /// This spec with names for its Pipe outputs that the instance's [twin](pipe::are_twins) cannot have.
    pub fn with_own_output_names(mut self, id: &InstanceId) -> Self {
        for name in self.pipes.values_mut().filter(|name| !pipe::is_own_name(name)) {
            *name = pipe::own_name(id, name);
        }
        self
    }

    /// Whether a run would do the same under either spec.
    pub fn runs_like(&self, other: &Self) -> bool {
        self.tree == other.tree && self.seed == other.seed && self.effective() == other.effective()
    }

    /// The value in force for each of the package's parameters.
    pub fn effective(&self) -> Values {
        self.operator().effective(&self.values)
    }

    pub fn settings(&self) -> Settings {
        let mut settings = self.carried.clone();
        settings.set.extend(self.values.clone());
        settings.effective.extend(self.effective());
        settings
    }

    /// The parameters that somebody changed since `before`, in the order of `params.yaml`. One
    /// that is new, or that merely has a new default, is not among them.
    pub fn changed_since<'a>(&'a self, before: &'a Settings) -> impl Iterator<Item = &'a Parameter> {
        self.operator().parameters.iter().filter(|parameter| {
            let name = &parameter.name;
            before.set.get(name) != self.values.get(name)
                && before.effective.get(name).is_some_and(|was| was != parameter.effective(&self.values))
        })
    }

    /// The names of the values that were set, changed or unset since `before`. For a chart, they are the keys at the top.
    pub fn edited_since(&self, before: &Values) -> Vec<String> {
        let names: Vec<&String> = match self.operator().chart {
            Some(_) => before.keys().chain(self.values.keys()).collect::<BTreeSet<_>>().into_iter().collect(),
            None => self.operator().parameters.iter().map(|parameter| &parameter.name).collect(),
        };
        names.into_iter().filter(|name| before.get(*name) != self.values.get(*name)).cloned().collect()
    }

    /// Each value that somebody changed since `before`, with the plan that it names for that, if any.
    pub fn triggers_since<'a>(&'a self, before: &'a Settings) -> Vec<(String, Option<&'a str>)> {
        match self.operator().chart {
            Some(_) => self.edited_since(&before.set).into_iter().map(|name| (name, None)).collect(),
            None => self.changed_since(before).map(|it| (it.name.clone(), it.trigger.as_deref())).collect(),
        }
    }

    /// The value of a parameter that switches a task on or off.
    pub fn switch(&self, parameter: ParameterIx) -> Result<bool, ValueError> {
        let parameter = &self.operator()[parameter];
        match parameter.effective(&self.values) {
            "" => Ok(false),
            text => parse_bool(text).ok_or_else(|| ValueError::IllTyped {
                name: parameter.name.clone(),
                expected: "true or false".into(),
            }),
        }
    }

    pub fn enables(&self, child: &Child) -> Result<bool, ValueError> {
        child.enabling_parameter.map_or(Ok(true), |parameter| self.switch(parameter))
    }
}
