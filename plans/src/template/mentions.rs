//! Works out what a package's template may read, from its text alone.

use std::collections::BTreeMap;

use super::dialect::Dialect;
use super::functions::{self, Callee};
use super::syntax::walk::{self, Part};
use super::syntax::{Definition, File, Operand, ROOT, Term};
use super::value::lossy;
use crate::variables::{OutputUse, Reads, Site};

/// What a template reads, in any branch.
#[derive(Debug, Default)]
pub struct Mentions {
    /// Each name, with the first place that has it.
    pub params: BTreeMap<String, Site>,
    pub pipes: BTreeMap<String, Site>,
    /// It takes `.Params` as a whole, and so may read any.
    pub all_params: bool,
    /// It calls a random function.
    pub randomness: bool,
    pub variables: Reads,
    /// It hands `.` or `$` to a function, or keeps it, and so may read anything.
    pub whole_data: bool,
    /// It may change a map, and so needs data that no other template shares.
    pub changes_maps: bool,
    /// The definitions that it calls by name, each with a line.
    pub(super) calls: BTreeMap<String, usize>,
    /// It calls a definition whose name it computes.
    pub(super) calls_any: bool,
}

impl Mentions {
    /// `start` is where the file's text begins in its package.
    pub(super) fn of(file: &File, definition: &Definition, start: &Site, dialect: Dialect) -> Self {
        let mut mentions = Self::default();
        walk::nodes(&definition.nodes, &mut |part| match part {
            Part::Call { name: None, .. } => mentions.calls_any = true,
            Part::Call { name: Some(name), offset } => {
                mentions.calls.entry(lossy(name).into()).or_insert(file.line(offset as usize));
            }
            Part::Operand { operand, is_passed_on } => {
                let line = start.line + file.line(operand.offset as usize) - 1;
                let site = Site { file: start.file.clone(), line };
                mentions.note(operand, file.slice(operand.fields), site, dialect);
                // What a called definition reads of the data is counted from its own text.
                let is_root = matches!(operand.term, Term::Dot | Term::Variable(ROOT));
                mentions.whole_data |= is_root && operand.fields.is_empty() && !is_passed_on;
            }
        });
        mentions
    }

    fn note(&mut self, operand: &Operand, fields: &str, site: Site, dialect: Dialect) {
        match operand.term {
            Term::Function(Callee::Random(_)) => self.randomness = true,
            Term::Function(Callee::Plain((name, ..))) => self.changes_maps |= functions::changes_maps(name),
            Term::Dot | Term::Variable(_) => {
                self.note_fields(&Vec::from_iter(fields.split('.')), site, dialect)
            }
            _ => {}
        }
    }

    fn note_fields(&mut self, mut fields: &[&str], site: Site, dialect: Dialect) {
        const ROOTS: [&str; 7] = ["Params", "Pipes", "Outputs", "Item", "Index", "Previous", "RunID"];
        if dialect == Dialect::Phaseline {
            // A helper often gets the data under a name of its own, as in `.top.Params.SIZE`.
            fields = &fields[fields.iter().position(|field| ROOTS.contains(field)).unwrap_or(0)..];
        }
        match fields {
            ["Params"] => self.all_params = true,
            ["Params", name, ..] => _ = self.params.entry((*name).into()).or_insert(site),
            ["Pipes", name, ..] => _ = self.pipes.entry((*name).into()).or_insert(site),
            // In KUDO's dialect the names below mean nothing, unless the template has made such fields itself.
            _ if dialect == Dialect::Kudo => {}
            ["Outputs"] => self.variables.all_outputs = true,
            ["Outputs", task, rest @ ..] => self.variables.outputs.push(OutputUse {
                task: (*task).into(),
                key: rest.first().map(|key| (*key).into()),
                is_test: false,
                site,
            }),
            ["Item" | "Index", ..] => _ = self.variables.item.get_or_insert(site),
            ["Previous", ..] => self.variables.previous = true,
            ["RunID", ..] => self.variables.run_id = true,
            _ => {}
        }
    }

    /// Adds what a definition reads.
    pub(super) fn include(&mut self, other: &Self) {
        for (own, others) in [(&mut self.params, &other.params), (&mut self.pipes, &other.pipes)] {
            for (name, site) in others {
                own.entry(name.clone()).or_insert_with(|| site.clone());
            }
        }
        self.all_params |= other.all_params;
        self.randomness |= other.randomness;
        self.variables.include(&other.variables);
        self.whole_data |= other.whole_data;
        self.changes_maps |= other.changes_maps;
        self.calls_any |= other.calls_any;
    }
}
