//! The functions of each dialect: Go's own, sprig's, and those that KUDO or Helm adds.
//!
//! Each file has a family. Its table `SHARED` is for every dialect, and `FOR_CHARTS` has what sprig 3 and Helm add.

mod builtins;
mod call;
mod cases;
mod certificates;
mod choices;
mod ciphers;
mod dates;
mod digests;
mod documents;
#[cfg(test)]
mod fuzz;
mod lists;
mod maps;
mod numbers;
mod paths;
mod patterns;
mod random;
mod text;
mod urls;
mod versions;
mod words;

use std::collections::HashMap;
use std::sync::LazyLock;

pub(super) use self::call::{Arity, Call, Untyped};
pub(super) use self::dates::{format as format_time, time_value};
pub(super) use self::versions::version_value;
use super::dialect::Dialect;
use super::value::{ListKind, Value};

/// A function's error never quotes its arguments, which may be secret. `fail` and `required` are the exceptions.
pub(super) type Outcome = Result<Value, String>;
type Plain = (&'static str, Arity, fn(&Call) -> Outcome);
/// It gets a seed that belongs to the place of the call.
type Random = (&'static str, Arity, fn([u8; 32], &Call) -> Outcome);

/// What a name in a template stands for. The machine carries out the first four itself.
#[derive(Clone, Copy)]
pub(super) enum Callee {
    And,
    Or,
    Include,
    Tpl,
    Plain(&'static Plain),
    Random(&'static Random),
}

const SHARED: [&[Plain]; 16] = [
    builtins::SHARED,
    cases::SHARED,
    certificates::SHARED,
    choices::SHARED,
    ciphers::SHARED,
    dates::SHARED,
    digests::SHARED,
    documents::SHARED,
    lists::SHARED,
    maps::SHARED,
    numbers::SHARED,
    patterns::SHARED,
    text::SHARED,
    urls::SHARED,
    versions::SHARED,
    words::SHARED,
];
const SHARED_RANDOM: [&[Random]; 3] = [certificates::RANDOM, ciphers::RANDOM, random::RANDOM];

const FOR_CHARTS: [&[Plain]; 9] = [
    choices::FOR_CHARTS,
    dates::FOR_CHARTS,
    digests::FOR_CHARTS,
    documents::FOR_CHARTS,
    lists::FOR_CHARTS,
    maps::FOR_CHARTS,
    numbers::FOR_CHARTS,
    paths::FOR_CHARTS,
    patterns::FOR_CHARTS,
];
const RANDOM_FOR_CHARTS: [&[Random]; 3] =
    [certificates::RANDOM_FOR_CHARTS, ciphers::RANDOM_FOR_CHARTS, random::RANDOM_FOR_CHARTS];

/// Further names of a function.
const SHARED_ALIASES: [(&str, &str); 6] = [
    ("biggest", "max"),
    ("date_in_zone", "dateInZone"),
    ("date_modify", "dateModify"),
    ("push", "append"),
    ("trimall", "trimAll"),
    ("tuple", "list"),
];

/// Where these plain functions panic, their `must` forms return an error. A template fails either way.
const ALIASES_FOR_CHARTS: [(&str, &str); 27] = [
    ("mustAppend", "append"),
    ("mustChunk", "chunk"),
    ("mustCompact", "compact"),
    ("mustDeepCopy", "deepCopy"),
    ("mustFirst", "first"),
    ("mustHas", "has"),
    ("mustInitial", "initial"),
    ("mustLast", "last"),
    ("mustMerge", "merge"),
    ("mustMergeOverwrite", "mergeOverwrite"),
    ("mustPrepend", "prepend"),
    ("mustPush", "append"),
    ("mustRegexFind", "regexFind"),
    ("mustRegexFindAll", "regexFindAll"),
    ("mustRegexReplaceAll", "regexReplaceAll"),
    ("mustRegexReplaceAllLiteral", "regexReplaceAllLiteral"),
    ("mustRegexSplit", "regexSplit"),
    ("mustRest", "rest"),
    ("mustReverse", "reverse"),
    ("mustSlice", "slice"),
    ("mustUniq", "uniq"),
    ("mustWithout", "without"),
    ("osBase", "base"),
    ("osClean", "clean"),
    ("osDir", "dir"),
    ("osExt", "ext"),
    ("osIsAbs", "isAbs"),
];

type Table = HashMap<&'static str, Callee>;

fn table(dialect: Dialect) -> &'static Table {
    static KUDO: LazyLock<Table> = LazyLock::new(|| {
        let mut table = Table::from([("and", Callee::And), ("or", Callee::Or)]);
        add(&mut table, &SHARED, &SHARED_RANDOM, &SHARED_ALIASES);
        table
    });
    static PHASELINE: LazyLock<Table> = LazyLock::new(|| {
        let mut table = KUDO.clone();
        table.insert("include", Callee::Include);
        table
    });
    static HELM: LazyLock<Table> = LazyLock::new(|| {
        let mut table = PHASELINE.clone();
        table.insert("tpl", Callee::Tpl);
        add(&mut table, &FOR_CHARTS, &RANDOM_FOR_CHARTS, &ALIASES_FOR_CHARTS);
        table
    });
    match dialect {
        Dialect::Kudo => &KUDO,
        Dialect::Phaseline => &PHASELINE,
        Dialect::Helm => &HELM,
    }
}

fn add(
    table: &mut Table,
    plain: &[&'static [Plain]],
    random: &[&'static [Random]],
    aliases: &[(&'static str, &str)],
) {
    table.extend(plain.iter().copied().flatten().map(|function| (function.0, Callee::Plain(function))));
    table.extend(random.iter().copied().flatten().map(|function| (function.0, Callee::Random(function))));
    for (alias, name) in aliases {
        if let Some(&callee) = table.get(name) {
            table.insert(alias, callee);
        }
    }
}

pub(super) fn find(dialect: Dialect, name: &str) -> Option<Callee> {
    table(dialect).get(name).copied()
}

/// In alphabetical order.
pub(super) fn names(dialect: Dialect) -> Vec<&'static str> {
    let mut names: Vec<_> = table(dialect).keys().copied().collect();
    names.sort_unstable();
    names
}

pub(super) fn changes_maps(name: &str) -> bool {
    matches!(name, "set" | "unset" | "merge" | "mergeOverwrite")
}

pub(super) fn string(text: impl AsRef<[u8]>) -> Outcome {
    Ok(Value::text(text))
}

pub(super) fn boolean(flag: bool) -> Outcome {
    Ok(Value::Bool(flag))
}

fn list(items: impl IntoIterator<Item = Value>) -> Outcome {
    Ok(Value::list(ListKind::Any, items))
}

/// A list of strings. The limit on a value's size is checked as it grows.
pub(super) fn strings<T: AsRef<[u8]>>(call: &Call, texts: impl IntoIterator<Item = T>) -> Outcome {
    Ok(Value::list(ListKind::Strings, call.texts(texts)?))
}
