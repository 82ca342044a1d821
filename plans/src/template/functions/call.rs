//! One call of a function: its arguments, checked against the types that Go declares for them.

use std::borrow::Cow;
use std::rc::Rc;

use super::Outcome;
use crate::template::dialect::Dialect;
use crate::template::format;
use crate::template::meter::{Meter, room_for};
use crate::template::session::Session;
use crate::template::value::{Entries, Map, MapKind, Value, lossy};

/// How many arguments a function takes.
#[derive(Clone, Copy)]
pub(in crate::template) enum Arity {
    Exactly(usize),
    AtLeast(usize),
}

/// The arguments that take on the type of their parameter: constants, and expressions that gave no value.
#[derive(Clone, Copy, Default)]
pub(in crate::template) struct Untyped(u64);

impl Untyped {
    pub fn insert(&mut self, index: usize) {
        self.0 |= 1 << index.min(63);
    }

    fn contains(self, index: usize) -> bool {
        self.0 & (1 << index.min(63)) != 0
    }
}

pub(in crate::template) struct Call<'a> {
    pub arguments: &'a [Value],
    pub untyped: Untyped,
    pub session: &'a Session<'a>,
}

type Checked<T> = Result<T, String>;

pub(super) fn mismatch(expected: &str, value: &Value) -> String {
    format!("expected {expected}, got {}", if value.is_nil() { "nil" } else { value.type_name() })
}

impl<'a> Call<'a> {
    /// Checks the number of arguments, calls the function, and charges for what it has made.
    pub fn run(&self, arity: Arity, function: impl FnOnce(&Self) -> Outcome) -> Outcome {
        let count = self.arguments.len();
        let plural = |number: usize| if number == 1 { "" } else { "s" };
        match arity {
            Arity::Exactly(wanted) if count != wanted => {
                return Err(format!("takes {wanted} argument{}, not {count}", plural(wanted)));
            }
            Arity::AtLeast(wanted) if count < wanted => {
                return Err(format!("takes at least {wanted} argument{}", plural(wanted)));
            }
            _ => {}
        }
        let result = function(self)?;
        if result.is_new() {
            room_for(result.own_size(), 1)?;
            self.meter().made(result.own_size())?;
        }
        Ok(result)
    }

    pub fn meter(&self) -> &'a Meter {
        &self.session.meter
    }

    pub fn is_for_a_chart(&self) -> bool {
        self.session.dialect == Dialect::Helm
    }

    pub fn is_lenient(&self) -> bool {
        self.session.dialect.is_lenient()
    }

    pub fn value(&self, index: usize) -> &'a Value {
        self.arguments.get(index).unwrap_or(&Value::Nil)
    }

    /// The arguments from this one on.
    pub fn rest(&self, index: usize) -> &'a [Value] {
        self.arguments.get(index..).unwrap_or_default()
    }

    /// A string. Asking for it is charged as reading it.
    pub fn bytes(&self, index: usize) -> Checked<Cow<'a, [u8]>> {
        match self.value(index) {
            Value::Text(text) => self.meter().read(text.len()).map(|()| Cow::Borrowed(&**text)),
            // In release 0.1, a time was a string.
            time @ Value::Time(_) if self.is_lenient() => format::plain(time, self.session),
            other => Err(mismatch("a string", other)),
        }
    }

    /// A string, for a function that works on characters.
    pub fn str(&self, index: usize) -> Checked<Cow<'a, str>> {
        Ok(match self.bytes(index)? {
            Cow::Borrowed(bytes) => lossy(bytes),
            Cow::Owned(bytes) => lossy(&bytes).into_owned().into(),
        })
    }

    /// Any value, as sprig turns it into a string.
    pub fn printed(&self, value: &'a Value) -> Checked<Cow<'a, [u8]>> {
        format::as_string(value, self.session)
    }

    /// Go's `int`. What `add` gives is an `int64`, and a number from a file of values is a float.
    pub fn int(&self, index: usize) -> Checked<i64> {
        let value = self.value(index);
        let converts = self.untyped.contains(index) || self.is_lenient();
        match (value, value.as_whole_number().and_then(|number| i64::try_from(number).ok())) {
            (Value::Int(number), _) => Ok(*number),
            (_, Some(number)) if converts => Ok(number),
            (_, Some(_)) => Err(mismatch("an integer", value) + "; convert it with `int`"),
            (_, None) => Err(mismatch("an integer", value)),
        }
    }

    /// An `int` that counts something. It is `None` if it is negative.
    pub fn count(&self, index: usize) -> Checked<Option<usize>> {
        Ok(usize::try_from(self.int(index)?).ok())
    }

    pub fn bool(&self, index: usize) -> Checked<bool> {
        match self.value(index) {
            Value::Bool(flag) => Ok(*flag),
            other => Err(mismatch("a boolean", other)),
        }
    }

    /// A list of any type. Asking for it is charged as going through it.
    pub fn list(&self, index: usize) -> Checked<&'a [Value]> {
        match self.value(index) {
            Value::List(list) => self.meter().read(list.items.len() * 8).map(|()| &list.items[..]),
            other => Err(mismatch("a list", other)),
        }
    }

    /// Go's `map[string]interface {}`. An untyped nil counts as an empty one.
    pub fn map(&self, index: usize) -> Checked<Rc<Map>> {
        match self.value(index) {
            Value::Map(map) if matches!(map.kind, MapKind::Any | MapKind::Values) || self.is_lenient() => {
                Ok(map.clone())
            }
            Value::Nil if self.untyped.contains(index) => Ok(Map::new(MapKind::Any, Entries::new())),
            other => Err(mismatch("a map", other)),
        }
    }

    /// Makes many strings, and charges for each before the next is made.
    pub fn texts<T: AsRef<[u8]>>(&self, texts: impl IntoIterator<Item = T>) -> Checked<Vec<Value>> {
        let mut values = Vec::new();
        for text in texts {
            room_for(values.len(), size_of::<Value>())?;
            self.meter().made(text.as_ref().len() + size_of::<Value>())?;
            values.push(Value::text(text));
        }
        Ok(values)
    }

    /// A part of a string, cut by bytes. In a package, a character that was cut in two becomes U+FFFD.
    pub fn cut(&self, part: &[u8]) -> Outcome {
        Ok(if self.is_lenient() { Value::text(lossy(part).as_bytes()) } else { Value::text(part) })
    }
}
