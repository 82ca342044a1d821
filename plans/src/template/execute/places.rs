//! Names the place of a random value. An instance gets the same value at the same place for as long as it lives,
//! so these names must never change, and should outlast the edits that a new version makes to a template.

use std::collections::HashMap;
use std::fmt::Write;

use super::{Body, Machine, Outcome};
use crate::template::dialect::Dialect;
use crate::template::functions::Callee;

use crate::template::syntax::{File, Term, walk};
use crate::template::value::{Value, lossy};

/// The fields that may name an item of a list.
const NAMING_KEYS: [&str; 5] = ["name", "username", "user", "id", "key"];

impl Machine<'_> {
    /// The place of the call of a random function that the machine has come to.
    pub(super) fn place(&self, function: &str) -> Outcome<String> {
        let mut place = format!("{}\0", self.rendered_file);
        if self.session.dialect == Dialect::Helm {
            self.describe_calls(&mut place)?;
            self.describe_loops(&mut place);
        } else if let Some((body, offset)) = self.positions().next_back() {
            place += body.file.random_site(offset).unwrap_or(function);
        }
        Ok(place)
    }

    /// In a chart, one helper often makes every password. So each call that has led here is a part of the place.
    fn describe_calls(&self, place: &mut String) -> Outcome<()> {
        let callees = self.frames.iter().skip(1).map(|frame| Some(&frame.body)).chain([None]);
        for ((body, offset), callee) in self.positions().zip(callees) {
            let source = &*body.file.source;
            let offset = offset as usize;
            let call = call_text(source, offset, callee.is_some());
            let own_lead = lead(source, offset);
            let start = body.definition().offset;
            let earlier = source.get(start..offset).unwrap_or_default();
            let namesakes: Vec<usize> = earlier.match_indices(call).map(|(at, _)| start + at).collect();
            self.session.meter.read(earlier.len() + (1 + namesakes.len()) * LEAD_BYTES)?;
            let number = 1 + namesakes.into_iter().filter(|&at| lead(source, at) == own_lead).count();
            let callee = callee.map(name_of).unwrap_or_default();
            _ = write!(place, "{own_lead}{}#{number}>{callee}\0", first_word(call));
        }
        Ok(())
    }

    /// A turn that has a name keeps its value when other turns come or go. The rest are told apart by their order.
    fn describe_loops(&self, place: &mut String) {
        for turn in &self.turns {
            let name = match turn {
                Value::Map(item) => NAMING_KEYS.iter().find_map(|key| item.get(key)),
                other => Some(other.clone()),
            };
            if let Some(Value::Text(name)) = name {
                _ = write!(place, "[{}]", lossy(&name[..name.len().min(LEAD_BYTES)]));
            }
        }
    }
}

fn name_of(body: &Body) -> String {
    let definition = body.definition().name.as_deref().map(lossy);
    definition.as_deref().or(body.path.as_deref()).unwrap_or_default().to_owned()
}

fn first_word(text: &str) -> &str {
    text.split(|c: char| !c.is_alphanumeric()).next().unwrap_or_default()
}

/// The function's name, or for a call of a definition, that and its first argument.
fn call_text(source: &str, offset: usize, has_callee: bool) -> &str {
    let rest = source.get(offset..).unwrap_or_default();
    let function = first_word(rest);
    if !has_callee {
        return function;
    }
    let argument = rest[function.len()..].trim_start();
    let length = argument.find(|c: char| c.is_whitespace() || c == '}').unwrap_or(argument.len());
    &rest[..rest.len() - argument.len() + length]
}

const LEAD_BYTES: usize = 200;

/// What precedes an offset on its line, without the characters that a change of style would alter.
fn lead(source: &str, offset: usize) -> String {
    let before = source.get(..offset).unwrap_or_default();
    let near = &before[before.ceil_char_boundary(before.len().saturating_sub(LEAD_BYTES))..];
    let line = near.rsplit('\n').next().unwrap_or_default();
    line.replace(|c: char| c.is_whitespace() || "{(\"'-".contains(c), "")
}

impl File {
    /// In a package, a place is the function and what precedes it on its line. Places that are alike are numbered
    /// through the file: those in definitions first, and an argument before its function.
    fn random_site(&self, offset: u32) -> Option<&str> {
        let name_all = || {
            let mut namesakes = HashMap::<String, usize>::new();
            let mut sites = HashMap::new();
            for definition in &self.definitions {
                walk::nodes(&definition.nodes, &mut |part| {
                    if let walk::Part::Operand { operand, .. } = part
                        && let Term::Function(Callee::Random((function, ..))) = operand.term
                    {
                        let site = format!("{}{function}", lead(&self.source, operand.offset as usize));
                        let number = namesakes.entry(site.clone()).or_default();
                        *number += 1;
                        sites.insert(operand.offset, format!("{site}#{number}"));
                    }
                });
            }
            sites
        };
        self.random_sites.get_or_init(name_all).get(&offset).map(String::as_str)
    }
}
