//! The values that a template works with. Each knows its type in Go, since templates can ask for that.

use std::borrow::Cow;
use std::cell::{Ref, RefCell, RefMut};
use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::Arc;

use serde_json::Value as Json;

use super::meter::Meter;
use crate::version::Version;

/// A string of Go's, which may hold any bytes.
pub type Text = Arc<[u8]>;
pub type Entries = BTreeMap<Text, Value>;

#[derive(Clone, Default)]
pub enum Value {
    #[default]
    Nil,
    Bool(bool),
    Int(i64),
    Int64(i64),
    Uint(u64),
    Float(f64),
    Text(Text),
    /// The content of one of a chart's files.
    Bytes(Text),
    List(Rc<List>),
    Map(Rc<Map>),
    /// What `semver` gives. It is known to parse.
    Version(Rc<Version>),
    Time(Rc<jiff::ZonedDateTime>),
}

pub struct List {
    pub items: Vec<Value>,
    pub kind: ListKind,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ListKind {
    Any,
    /// Go's nil slice. It is empty, and JSON spells it `null`.
    Nil,
    Strings,
    Ints,
    /// `.Capabilities.APIVersions`
    ApiVersions,
}

pub struct Map {
    /// A subchart's `.Values` and its part of the parent's are the same entries, with different types.
    entries: Rc<RefCell<Entries>>,
    pub kind: MapKind,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum MapKind {
    Any,
    Strings,
    /// A chart's `.Values`, which has methods.
    Values,
    /// A chart's `.Files`, which has methods.
    Files,
    /// Its keys are the fields of a struct.
    Struct(&'static Struct),
}

#[derive(PartialEq, Eq)]
pub struct Struct {
    pub name: &'static str,
    /// In the order in which Go prints them.
    pub fields: &'static [&'static str],
}

pub const CERTIFICATE: Struct = Struct { name: "sprig.certificate", fields: &["Cert", "Key"] };
pub const CAPABILITIES: Struct =
    Struct { name: "*common.Capabilities", fields: &["KubeVersion", "APIVersions", "HelmVersion"] };
pub const KUBE_VERSION: Struct =
    Struct { name: "common.KubeVersion", fields: &["Version", "Major", "Minor"] };
pub const HELM_VERSION: Struct = Struct {
    name: "version.BuildInfo",
    fields: &["Version", "GitCommit", "GitTreeState", "GoVersion", "KubeClientVersion"],
};

impl Value {
    pub fn text(text: impl AsRef<[u8]>) -> Self {
        Self::Text(text.as_ref().into())
    }

    pub fn list(kind: ListKind, items: impl IntoIterator<Item = Value>) -> Self {
        Self::List(Rc::new(List { items: items.into_iter().collect(), kind }))
    }

    pub fn map(kind: MapKind, entries: impl IntoIterator<Item = (Text, Value)>) -> Self {
        Self::Map(Map::new(kind, entries.into_iter().collect()))
    }

    /// A map whose keys are written in the program.
    pub fn record<'a>(kind: MapKind, fields: impl IntoIterator<Item = (&'a str, Value)>) -> Self {
        Self::map(kind, fields.into_iter().map(|(key, value)| (key.as_bytes().into(), value)))
    }

    /// The same map under another type. A change shows in both.
    pub fn viewed_as(&self, kind: MapKind) -> Self {
        match self {
            Self::Map(map) if map.kind != kind => {
                Self::Map(Rc::new(Map { entries: map.entries.clone(), kind }))
            }
            other => other.clone(),
        }
    }

    pub fn is_nil(&self) -> bool {
        matches!(self, Self::Nil)
    }

    /// Whether `if` takes it for true.
    pub fn is_true(&self) -> bool {
        match self {
            Self::Nil => false,
            Self::Bool(flag) => *flag,
            Self::Int(number) | Self::Int64(number) => *number != 0,
            Self::Uint(number) => *number != 0,
            Self::Float(number) => *number != 0.0,
            Self::Text(text) | Self::Bytes(text) => !text.is_empty(),
            Self::List(list) => !list.items.is_empty(),
            Self::Map(map) => !map.entries().is_empty(),
            Self::Version(_) | Self::Time(_) => true,
        }
    }

    /// The number, if its type is one of the integers.
    pub fn as_integer(&self) -> Option<i128> {
        match self {
            Self::Int(number) | Self::Int64(number) => Some((*number).into()),
            Self::Uint(number) => Some((*number).into()),
            _ => None,
        }
    }

    /// The number, if it is an integer or a float without a fraction.
    pub fn as_whole_number(&self) -> Option<i128> {
        match self {
            Self::Float(number) if number.fract() == 0.0 && number.abs() < 9e18 => Some(*number as i128),
            other => other.as_integer(),
        }
    }

    /// What `typeOf` gives.
    pub fn type_name(&self) -> &'static str {
        match self {
            Self::Nil => "<nil>",
            Self::Bool(_) => "bool",
            Self::Int(_) => "int",
            Self::Int64(_) => "int64",
            Self::Uint(_) => "uint64",
            Self::Float(_) => "float64",
            Self::Text(_) => "string",
            Self::Bytes(_) => "[]uint8",
            Self::List(list) => match list.kind {
                ListKind::Any | ListKind::Nil => "[]interface {}",
                ListKind::Strings => "[]string",
                ListKind::Ints => "[]int",
                ListKind::ApiVersions => "common.VersionSet",
            },
            Self::Map(map) => match map.kind {
                MapKind::Any => "map[string]interface {}",
                MapKind::Strings => "map[string]string",
                MapKind::Values => "common.Values",
                MapKind::Files => "engine.files",
                MapKind::Struct(it) => it.name,
            },
            Self::Version(_) => "*semver.Version",
            Self::Time(_) => "time.Time",
        }
    }

    /// What `kindOf` gives.
    pub fn kind_name(&self) -> &'static str {
        match self {
            Self::Nil => "invalid",
            _ if self.type_name().starts_with('*') => "ptr",
            Self::Bytes(_) | Self::List(_) => "slice",
            Self::Map(map) if !map.is_struct() => "map",
            Self::Map(_) | Self::Time(_) => "struct",
            _ => self.type_name(),
        }
    }

    /// Go's `reflect.DeepEqual`, for which the types must be the same too.
    pub(super) fn equals(&self, other: &Self, meter: &Meter) -> Result<bool, String> {
        self.equals_at(other, meter, 0)
    }

    fn equals_at(&self, other: &Self, meter: &Meter, depth: usize) -> Result<bool, String> {
        meter.visit(depth)?;
        Ok(match (self, other) {
            (Self::Nil, Self::Nil) => true,
            (Self::Bool(a), Self::Bool(b)) => a == b,
            (Self::Int(a), Self::Int(b)) | (Self::Int64(a), Self::Int64(b)) => a == b,
            (Self::Uint(a), Self::Uint(b)) => a == b,
            (Self::Float(a), Self::Float(b)) => a == b,
            (Self::Text(a), Self::Text(b)) | (Self::Bytes(a), Self::Bytes(b)) => {
                meter.read(a.len().min(b.len()))?;
                a == b
            }
            (Self::Version(a), Self::Version(b)) => a == b,
            (Self::Time(a), Self::Time(b)) => a == b,
            (Self::Map(a), Self::Map(b)) if Rc::ptr_eq(a, b) => true,
            (Self::List(a), Self::List(b)) if a.kind == b.kind && a.items.len() == b.items.len() => {
                all_equal(a.items.iter().zip(&b.items), meter, depth)?
            }
            (Self::Map(a), Self::Map(b)) if a.kind == b.kind => {
                let ours = a.entries();
                let theirs = b.entries();
                meter.read(ours.keys().map(|key| key.len() + 1).sum())?;
                ours.keys().eq(theirs.keys()) && all_equal(ours.values().zip(theirs.values()), meter, depth)?
            }
            _ => false,
        })
    }

    /// Roughly the memory that it takes, without that of the values in it.
    pub(super) fn own_size(&self) -> usize {
        match self {
            Self::Text(text) | Self::Bytes(text) => text.len(),
            Self::List(list) => (list.items.len() + 2) * size_of::<Self>(),
            Self::Map(map) => (map.entries().len() + 4) * ENTRY_BYTES,
            _ => 0,
        }
    }

    /// Whether nothing else holds it, which is so if a function has just made it.
    pub(super) fn is_new(&self) -> bool {
        match self {
            Self::Text(text) | Self::Bytes(text) => Arc::strong_count(text) == 1,
            Self::List(list) => Rc::strong_count(list) == 1,
            Self::Map(map) => Rc::strong_count(map) == 1,
            _ => false,
        }
    }
}

/// Roughly the memory of one entry in a map.
pub(super) const ENTRY_BYTES: usize = 64;

fn all_equal<'a>(
    pairs: impl Iterator<Item = (&'a Value, &'a Value)>,
    meter: &Meter,
    depth: usize,
) -> Result<bool, String> {
    for (ours, theirs) in pairs {
        if !ours.equals_at(theirs, meter, depth + 1)? {
            return Ok(false);
        }
    }
    Ok(true)
}

impl Map {
    pub fn new(kind: MapKind, entries: Entries) -> Rc<Self> {
        Rc::new(Self { entries: Rc::new(RefCell::new(entries)), kind })
    }

    /// No template may run, and no map may change, while this is held.
    pub fn entries(&self) -> Ref<'_, Entries> {
        self.entries.borrow()
    }

    /// Functions go through `Session::change`, which sees to it that a cycle is freed.
    pub fn entries_mut(&self) -> RefMut<'_, Entries> {
        self.entries.borrow_mut()
    }

    pub fn get(&self, key: impl AsRef<[u8]>) -> Option<Value> {
        self.entries().get(key.as_ref()).cloned()
    }

    /// The value of a key, or the zero value of the map's elements.
    pub fn get_or_zero(&self, key: &[u8]) -> Value {
        self.get(key).unwrap_or_else(|| match self.kind {
            MapKind::Strings => Value::text(""),
            MapKind::Files => Value::Bytes(Text::default()),
            MapKind::Any | MapKind::Values | MapKind::Struct(_) => Value::Nil,
        })
    }

    /// A copy of the entries, for a caller that may change the map as it goes through them.
    pub fn snapshot(&self) -> Vec<(Text, Value)> {
        self.entries().iter().map(|(key, value)| (key.clone(), value.clone())).collect()
    }

    pub fn is_struct(&self) -> bool {
        matches!(self.kind, MapKind::Struct(_))
    }
}

/// Runs `work` with enough stack for any one function, and for the next level of a recursion.
pub(super) fn with_stack<T>(work: impl FnOnce() -> T) -> T {
    stacker::maybe_grow(512 << 10, 4 << 20, work)
}

// A loop can nest a list in a list a million times, and dropping that recurses as deep.
impl Drop for List {
    fn drop(&mut self) {
        stacker::maybe_grow(32 << 10, 1 << 20, || self.items.clear());
    }
}

impl Drop for Map {
    fn drop(&mut self) {
        if let Some(entries) = Rc::get_mut(&mut self.entries) {
            stacker::maybe_grow(32 << 10, 1 << 20, || entries.get_mut().clear());
        }
    }
}

/// What becomes of a number that JSON spells as an integer.
#[derive(Clone, Copy)]
pub enum Integers {
    Int,
    Int64,
    /// As when Go reads JSON or YAML.
    Float,
}

/// The data for a template. Its integers become Go's `int`.
pub fn from_json(json: &Json) -> Value {
    convert(json, Integers::Int)
}

pub fn convert(json: &Json, integers: Integers) -> Value {
    match json {
        Json::Null => Value::Nil,
        Json::Bool(flag) => Value::Bool(*flag),
        Json::Number(number) => match (number.as_i64(), integers) {
            (Some(integer), Integers::Int) => Value::Int(integer),
            (Some(integer), Integers::Int64) => Value::Int64(integer),
            _ => Value::Float(number.as_f64().unwrap_or_default()),
        },
        Json::String(text) => Value::text(text),
        Json::Array(items) => Value::list(ListKind::Any, items.iter().map(|item| convert(item, integers))),
        Json::Object(map) => {
            Value::record(MapKind::Any, map.iter().map(|(key, item)| (key.as_str(), convert(item, integers))))
        }
    }
}

/// A string of Go's as one of Rust's. Bytes that are not UTF-8 become U+FFFD, as they do when Go reads runes.
pub(super) fn lossy(text: &[u8]) -> Cow<'_, str> {
    bstr::ByteSlice::to_str_lossy(text)
}
