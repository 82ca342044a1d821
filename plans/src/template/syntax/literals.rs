//! Parses numbers, strings and characters, which are spelt as in Go.

use super::Term;
use super::scanner::{Parsed, Parser, is_in_name};
use crate::template::format::parse_integer;
use crate::template::value::Text;

/// What an escape in a string stands for.
enum Escaped {
    Byte(u8),
    Character(char),
}

/// Reads a number such as `0x1.8p3`, which is 1.5 times 2 to the power of 3.
fn hexadecimal_float(text: &str) -> Option<f64> {
    let (sign, rest) = text.split_once(['x', 'X'])?;
    let (digits, exponent) = rest.split_once(['p', 'P'])?;
    let (whole, fraction) = digits.split_once('.').unwrap_or((digits, ""));
    let mantissa = u128::from_str_radix(&format!("{whole}{fraction}"), 16).ok()? as f64;
    let exponent = f64::from(exponent.parse::<i32>().ok()?) - 4.0 * fraction.len() as f64;
    let size = mantissa * exponent.exp2();
    Some(if sign.starts_with('-') { -size } else { size })
}

impl Parser<'_> {
    pub fn number(&mut self) -> Parsed<Term> {
        let start = self.offset;
        let _has_sign = self.eat("+") || self.eat("-");
        let digits = self.take_while(|c| is_in_name(c) || c == '.');
        let is_hexadecimal = digits.starts_with("0x") || digits.starts_with("0X");
        let exponent_marks = if is_hexadecimal { ['p', 'P'] } else { ['e', 'E'] };
        if digits.ends_with(exponent_marks) && (self.eat("+") || self.eat("-")) {
            self.take_while(is_in_name);
        }
        let text = &self.source[start..self.offset];
        let number = if digits.contains('.') || digits.contains(exponent_marks) {
            let text = text.replace('_', "");
            let number = if is_hexadecimal { hexadecimal_float(&text) } else { text.parse().ok() };
            number.filter(|number| number.is_finite()).map(Term::Float)
        } else {
            parse_integer(text).map(Term::Int)
        };
        number.ok_or_else(|| self.error("this is not a number, or it is too large"))
    }

    /// Reads a string in double quotes or in backquotes.
    pub fn string(&mut self) -> Parsed<Text> {
        let start = self.offset;
        let unfinished = |parser: &Self| parser.error_at(start, "this string has no closing quote");
        if self.eat("`") {
            let raw = self.take_while(|c| c != '`').replace('\r', "");
            return if self.eat("`") { Ok(raw.as_bytes().into()) } else { Err(unfinished(self)) };
        }
        self.offset += 1;
        let mut bytes = Vec::new();
        loop {
            let plain = self.take_while(|c| !matches!(c, '"' | '\\' | '\n')).as_bytes();
            if self.eat("\"") {
                return Ok(if bytes.is_empty() { plain.into() } else { [&bytes, plain].concat().into() });
            }
            if !self.eat("\\") {
                return Err(unfinished(self));
            }
            bytes.extend(plain);
            match self.escape('"')? {
                Escaped::Byte(byte) => bytes.push(byte),
                Escaped::Character(c) => bytes.extend(c.encode_utf8(&mut [0; 4]).bytes()),
            }
        }
    }

    /// Reads a character in single quotes, which stands for its number.
    pub fn character(&mut self) -> Parsed<Term> {
        self.offset += 1;
        let first = self.peek();
        self.offset += first.map_or(0, char::len_utf8);
        let number = match first {
            Some('\\') => match self.escape('\'')? {
                Escaped::Byte(byte) => Some(byte.into()),
                Escaped::Character(c) => Some(c as i64),
            },
            Some('\'' | '\n') | None => None,
            Some(c) => Some(c as i64),
        };
        match number {
            Some(number) if self.eat("'") => Ok(Term::Int(number)),
            _ => Err(self.error("single quotes hold one character; a string needs double quotes")),
        }
    }

    /// Reads what follows a backslash.
    fn escape(&mut self, quote: char) -> Parsed<Escaped> {
        let rest = self.rest();
        let digits = |from: usize, count: usize, radix: u32| {
            let digits = rest.get(from..from + count).filter(|digits| !digits.starts_with('+'))?;
            Some((u32::from_str_radix(digits, radix).ok()?, from + count))
        };
        let byte = |(number, length): (u32, usize)| Some((Escaped::Byte(number.try_into().ok()?), length));
        let character = |(number, length)| Some((Escaped::Character(char::from_u32(number)?), length));
        let escaped = match self.peek() {
            Some('x') => digits(1, 2, 16).and_then(byte),
            Some('0'..='7') => digits(0, 3, 8).and_then(byte),
            Some('u') => digits(1, 4, 16).and_then(character),
            Some('U') => digits(1, 8, 16).and_then(character),
            Some(c) if c == quote || c == '\\' => Some((Escaped::Character(c), 1)),
            // These letters stand for the bytes from 7 on.
            Some(c) => "abtnvfr".find(c).map(|index| (Escaped::Byte(7 + index as u8), 1)),
            None => None,
        };
        let (escaped, length) = escaped
            .ok_or_else(|| self.error("this backslash begins no escape; write \\\\ for a backslash"))?;
        self.offset += length;
        Ok(escaped)
    }
}
