//! `printf`. As in Go, a verb that does not fit its value is no error, and is shown as `%!d(string=a)`.

use bstr::ByteSlice;

use super::quoting::quote_with;
use super::{numbers, own_string};
use crate::template::meter::room_for;
use crate::template::session::Session;
use crate::template::value::{Map, MapKind, Value, lossy};

/// Go takes a larger width or precision for a mistake.
const MAX_WIDTH: usize = 1_000_000;

/// One directive, such as `%-8.2f`.
#[derive(Clone, Default)]
pub(super) struct Verb {
    letter: char,
    width: Option<usize>,
    precision: Option<usize>,
    pads_right: bool,
    pads_with_zeros: bool,
    plus: bool,
    space: bool,
    sharp: bool,
}

impl Verb {
    pub fn plain() -> Self {
        Self { letter: 'v', ..Self::default() }
    }

    /// `%#v` prints a value as Go's source would spell it.
    fn is_go_syntax(&self) -> bool {
        self.sharp && self.letter == 'v'
    }
}

pub(in crate::template) fn printf(
    format: &[u8],
    values: &[Value],
    session: &Session,
) -> Result<Vec<u8>, String> {
    let mut printer = Printer::new(session);
    let mut directives = Directives { rest: format, values, next: 0, is_reordered: false };
    while let Some((text, after)) = directives.rest.split_once_str("%") {
        printer.write(text)?;
        directives.rest = after;
        directives.print_one(&mut printer)?;
    }
    printer.write(directives.rest)?;
    if let Some(extra @ [_, ..]) = values.get(directives.next..)
        && !directives.is_reordered
    {
        for (index, value) in extra.iter().enumerate() {
            printer.write(if index == 0 { "%!(EXTRA " } else { ", " })?;
            printer.with_type(value, &Verb::plain(), 0)?;
        }
        printer.write(")")?;
    }
    Ok(printer.finish())
}

/// Reads the directives of a format, and hands each its value.
struct Directives<'a> {
    rest: &'a [u8],
    values: &'a [Value],
    next: usize,
    /// Some directive has chosen its value by number.
    is_reordered: bool,
}

impl Directives<'_> {
    fn print_one(&mut self, printer: &mut Printer) -> Result<(), String> {
        let mut verb = self.flags();
        let mut has_good_index = self.index();
        if self.eat(b'*') {
            let width = self.number_from_values(printer, "%!(BADWIDTH)")?;
            verb.pads_right |= width.is_some_and(|width| width < 0);
            verb.width = width.map(isize::unsigned_abs);
        } else {
            verb.width = self.digits();
        }
        if self.rest.len() > 1 && self.eat(b'.') {
            has_good_index &= self.index();
            verb.precision = if self.eat(b'*') {
                self.number_from_values(printer, "%!(BADPREC)")?.and_then(|it| it.try_into().ok())
            } else {
                Some(self.digits().unwrap_or(0))
            };
        }
        has_good_index &= self.index();
        let Some((_, end, letter)) = self.rest.char_indices().next() else {
            return printer.write("%!(NOVERB)");
        };
        self.rest = &self.rest[end..];
        verb.letter = letter;
        match self.values.get(self.next) {
            _ if letter == '%' => printer.write("%"),
            _ if !has_good_index => printer.write(format!("%!{letter}(BADINDEX)")),
            None => printer.write(format!("%!{letter}(MISSING)")),
            Some(value) => {
                self.next += 1;
                printer.value(value, &verb, 0)
            }
        }
    }

    fn eat(&mut self, byte: u8) -> bool {
        let rest = self.rest.strip_prefix(&[byte]);
        self.rest = rest.unwrap_or(self.rest);
        rest.is_some()
    }

    fn flags(&mut self) -> Verb {
        let mut verb = Verb::default();
        while let Some((first, rest)) = self.rest.split_first() {
            match first {
                b'-' => verb.pads_right = true,
                b'0' => verb.pads_with_zeros = true,
                b'+' => verb.plus = true,
                b' ' => verb.space = true,
                b'#' => verb.sharp = true,
                _ => break,
            }
            self.rest = rest;
        }
        verb
    }

    fn digits(&mut self) -> Option<usize> {
        let (digits, rest) =
            self.rest.split_at(self.rest.iter().take_while(|it| it.is_ascii_digit()).count());
        self.rest = rest;
        lossy(digits).parse().ok().filter(|number| *number <= MAX_WIDTH)
    }

    /// Reads `[2]`, if that comes next. It is false if there is no such value.
    fn index(&mut self) -> bool {
        if !self.eat(b'[') {
            return true;
        }
        self.is_reordered = true;
        match (self.digits(), self.eat(b']')) {
            (Some(number), true) if (1..=self.values.len()).contains(&number) => {
                self.next = number - 1;
                true
            }
            _ => false,
        }
    }

    fn number_from_values(
        &mut self,
        printer: &mut Printer,
        complaint: &str,
    ) -> Result<Option<isize>, String> {
        let number = self.values.get(self.next).and_then(Value::as_integer);
        self.next = self.values.len().min(self.next + 1);
        let number = number.filter(|number| number.unsigned_abs() <= MAX_WIDTH as u128);
        if number.is_none() {
            printer.write(complaint)?;
        }
        Ok(number.map(|number| number as isize))
    }
}

pub(super) struct Printer<'a> {
    session: &'a Session<'a>,
    bytes: Vec<u8>,
}

type Written = Result<(), String>;

impl<'a> Printer<'a> {
    pub fn new(session: &'a Session<'a>) -> Self {
        Self { session, bytes: Vec::new() }
    }

    pub fn finish(self) -> Vec<u8> {
        self.bytes
    }

    pub fn write(&mut self, text: impl AsRef<[u8]>) -> Written {
        room_for(self.bytes.len() + text.as_ref().len(), 1)?;
        self.session.meter.read(text.as_ref().len())?;
        self.bytes.extend_from_slice(text.as_ref());
        Ok(())
    }

    pub fn value(&mut self, value: &Value, verb: &Verb, depth: usize) -> Written {
        self.session.meter.visit(depth)?;
        let letter = verb.letter;
        match value {
            _ if letter == 'T' => self.padded(value.type_name().as_bytes(), verb),
            Value::Nil if depth > 0 && verb.is_go_syntax() => self.write("interface {}(nil)"),
            Value::Nil if depth > 0 => self.write("<nil>"),
            Value::Nil if letter == 'v' => self.padded(b"<nil>", verb),
            Value::Bool(flag) if "tv".contains(letter) => self.padded(flag.to_string().as_bytes(), verb),
            Value::Float(number) if "eEfFgGvx".contains(letter) => self.float(*number, verb),
            Value::Text(text) if "sqxXv".contains(letter) => self.string(text, verb),
            Value::Bytes(bytes) if "sqxX".contains(letter) => self.string(bytes, verb),
            Value::Bytes(bytes) => {
                self.sequence(value, bytes.iter().map(|&byte| Value::Uint(byte.into())), verb, depth)
            }
            Value::List(list) => self.sequence(value, list.items.iter().cloned(), verb, depth),
            Value::Map(map) => self.map(value, map, verb, depth),
            Value::Version(_) | Value::Time(_) if "sqxXv".contains(letter) => {
                self.string(own_string(value).unwrap_or_default().as_bytes(), verb)
            }
            _ => match self.session.dialect.as_integer(value) {
                Some(number) if "dvbOoxXcqU".contains(letter) => self.integer(number, verb),
                _ => {
                    self.write(format!("%!{letter}("))?;
                    self.with_type(value, &Verb { letter: 'v', ..verb.clone() }, depth)?;
                    self.write(")")
                }
            },
        }
    }

    fn with_type(&mut self, value: &Value, verb: &Verb, depth: usize) -> Written {
        if value.is_nil() {
            return self.write("<nil>");
        }
        self.write(format!("{}=", value.type_name()))?;
        self.value(value, verb, depth)
    }

    fn sequence(
        &mut self,
        whole: &Value,
        items: impl Iterator<Item = Value>,
        verb: &Verb,
        depth: usize,
    ) -> Written {
        let [open, between, close] = self.begin(whole, "[", verb)?;
        self.write(open)?;
        for (index, item) in items.enumerate() {
            self.write(if index > 0 { between } else { "" })?;
            self.value(&item, verb, depth + 1)?;
        }
        self.write(close)
    }

    fn map(&mut self, whole: &Value, map: &Map, verb: &Verb, depth: usize) -> Written {
        if let MapKind::Struct(it) = map.kind {
            for (index, field) in it.fields.iter().enumerate() {
                self.write(if index == 0 { "{" } else { " " })?;
                self.value(&map.get(field).unwrap_or_default(), verb, depth + 1)?;
            }
            return self.write("}");
        }
        let [open, between, close] = self.begin(whole, "map[", verb)?;
        self.write(open)?;
        for (index, (key, item)) in map.entries().iter().enumerate() {
            self.write(if index > 0 { between } else { "" })?;
            self.value(&Value::Text(key.clone()), verb, depth + 1)?;
            self.write(":")?;
            self.value(item, verb, depth + 1)?;
        }
        self.write(close)
    }

    /// Writes a collection's type where that is called for, and gives its punctuation.
    fn begin(&mut self, whole: &Value, open: &'static str, verb: &Verb) -> Result<[&'static str; 3], String> {
        if verb.is_go_syntax() {
            self.write(whole.type_name())?;
            return Ok(["{", ", ", "}"]);
        }
        Ok([open, " ", "]"])
    }

    fn string(&mut self, text: &[u8], verb: &Verb) -> Written {
        let is_hexadecimal = matches!(verb.letter, 'x' | 'X');
        let end = match verb.precision {
            Some(count) if is_hexadecimal => count.min(text.len()),
            Some(count) => text.char_indices().nth(count).map_or(text.len(), |(start, ..)| start),
            None => text.len(),
        };
        let text = &text[..end];
        let fits_backquotes =
            || text.chars().all(|c| c == '\t' || !(c.is_control() || "`\u{feff}\u{fffd}".contains(c)));
        match verb.letter {
            'x' => self.padded(hex::encode(text).as_bytes(), verb),
            'X' => self.padded(hex::encode_upper(text).as_bytes(), verb),
            'q' if verb.sharp && fits_backquotes() => self.padded(&[b"`", text, b"`"].concat(), verb),
            'q' => self.padded(&quote_with(text, '"', verb.plus), verb),
            _ if verb.is_go_syntax() => self.padded(&quote_with(text, '"', false), verb),
            _ => self.padded(text, verb),
        }
    }

    fn integer(&mut self, number: i128, verb: &Verb) -> Written {
        let character =
            || u32::try_from(number).ok().and_then(char::from_u32).unwrap_or('\u{fffd}').to_string();
        let size = number.unsigned_abs();
        let (prefix, digits) = match verb.letter {
            'c' => return self.padded(character().as_bytes(), verb),
            'q' => return self.padded(&quote_with(character().as_bytes(), '\'', verb.plus), verb),
            'U' => return self.padded(format!("U+{:04X}", number as u64).as_bytes(), verb),
            'b' => ("0b", format!("{size:b}")),
            'o' => (if size == 0 { "" } else { "0" }, format!("{size:o}")),
            'O' => ("0o", format!("{size:o}")),
            'x' => ("0x", format!("{size:x}")),
            'X' => ("0X", format!("{size:X}")),
            _ => ("", size.to_string()),
        };
        let prefix = if verb.sharp || verb.letter == 'O' { prefix } else { "" };
        let sign = sign(number < 0, verb);
        let least_digits = match (verb.precision, verb.width) {
            (Some(precision), _) => precision,
            (None, Some(width)) if verb.pads_with_zeros && !verb.pads_right => {
                width.saturating_sub(sign.len())
            }
            _ => 0,
        };
        let zeros = "0".repeat(least_digits.saturating_sub(digits.len()));
        let text = format!("{sign}{prefix}{zeros}{digits}");
        self.padded(text.as_bytes(), &Verb { pads_with_zeros: false, ..verb.clone() })
    }

    fn float(&mut self, number: f64, verb: &Verb) -> Written {
        let mut text = numbers::float(number, verb.letter.to_ascii_lowercase(), verb.precision);
        if verb.letter.is_ascii_uppercase() {
            text = text.replace('e', "E");
        }
        if !number.is_finite() {
            return self.padded(text.as_bytes(), &Verb { pads_with_zeros: false, ..verb.clone() });
        }
        let sign = sign(text.starts_with('-'), verb);
        let digits = text.trim_start_matches('-');
        let width = if verb.pads_with_zeros && !verb.pads_right { verb.width.unwrap_or(0) } else { 0 };
        let zeros = "0".repeat(width.saturating_sub(sign.len() + digits.len()));
        self.padded(format!("{sign}{zeros}{digits}").as_bytes(), verb)
    }

    fn padded(&mut self, text: &[u8], verb: &Verb) -> Written {
        let Some(width) = verb.width else { return self.write(text) };
        let missing = width.saturating_sub(text.chars().count());
        if verb.pads_right {
            self.write(text)?;
            self.write(" ".repeat(missing))
        } else {
            self.write(if verb.pads_with_zeros { "0" } else { " " }.repeat(missing))?;
            self.write(text)
        }
    }
}

fn sign(is_negative: bool, verb: &Verb) -> &'static str {
    match verb.letter {
        _ if is_negative => "-",
        // With `v`, a plus asks for the names of a struct's fields.
        letter if verb.plus && letter != 'v' => "+",
        _ if verb.space => " ",
        _ => "",
    }
}
