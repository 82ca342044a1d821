//! The parser's place in the text, and the smallest things that it reads there.

use std::collections::HashMap;

use super::{Definition, ROOT, Variable};
use crate::problem::LineError;
use crate::template::dialect::Dialect;
use crate::template::value::with_stack;

/// How deep blocks and parentheses may nest in the text.
const MAX_NESTING: usize = 200;

pub(super) type Parsed<T> = Result<T, LineError>;

pub(super) struct Parser<'a> {
    pub source: &'a str,
    pub offset: usize,
    pub dialect: Dialect,
    /// How many more bytes may stand within `{{ }}`.
    pub code_left: usize,
    /// Where the present action begins.
    pub action_start: usize,
    pub definitions: Vec<Definition>,
    pub scope: Scope<'a>,
    /// The names that are no functions, and where they are. The parser goes on, so that all are reported.
    pub unknown_functions: Vec<(&'a str, usize)>,
    nesting: usize,
}

/// The variables that can be named at some point of a definition.
#[derive(Default)]
pub(super) struct Scope<'a> {
    /// Each name's number, and how many declarations of it are in force.
    names: HashMap<&'a str, (Variable, usize)>,
    declared: Vec<&'a str>,
    /// How many `range` blocks are open.
    pub loops: usize,
}

impl<'a> Scope<'a> {
    pub fn declare(&mut self, name: &'a str) -> Variable {
        if name == "$" {
            return ROOT;
        }
        let next = self.names.len() as Variable + 1;
        let (variable, count) = self.names.entry(name).or_insert((next, 0));
        *count += 1;
        self.declared.push(name);
        *variable
    }

    pub fn find(&self, name: &str) -> Option<Variable> {
        match self.names.get(name) {
            _ if name == "$" => Some(ROOT),
            Some((variable, count)) if *count > 0 => Some(*variable),
            _ => None,
        }
    }

    pub fn mark(&self) -> usize {
        self.declared.len()
    }

    /// Forgets what was declared since the mark.
    pub fn leave(&mut self, mark: usize) {
        for name in self.declared.drain(mark..) {
            self.names.entry(name).and_modify(|(_, count)| *count -= 1);
        }
    }
}

pub(super) fn is_space(c: char) -> bool {
    matches!(c, ' ' | '\t' | '\r' | '\n')
}

pub(super) fn is_in_name(c: char) -> bool {
    c == '_' || c.is_alphanumeric()
}

impl<'a> Parser<'a> {
    pub fn new(source: &'a str, dialect: Dialect, code_left: usize) -> Self {
        Self {
            source,
            offset: 0,
            dialect,
            code_left,
            action_start: 0,
            definitions: Vec::new(),
            scope: Scope::default(),
            unknown_functions: Vec::new(),
            nesting: 0,
        }
    }

    pub fn rest(&self) -> &'a str {
        self.source.get(self.offset..).unwrap_or_default()
    }

    pub fn peek(&self) -> Option<char> {
        self.rest().chars().next()
    }

    pub fn eat(&mut self, expected: &str) -> bool {
        let is_there = self.rest().starts_with(expected);
        if is_there {
            self.offset += expected.len();
        }
        is_there
    }

    pub fn take_while(&mut self, belongs: impl Fn(char) -> bool) -> &'a str {
        let rest = self.rest();
        let length = rest.find(|c| !belongs(c)).unwrap_or(rest.len());
        self.offset += length;
        &rest[..length]
    }

    /// Skips white space, apart from the one that belongs to a closing ` -}}`. Tells whether there was any.
    pub fn skip_space(&mut self) -> bool {
        let has_space = !self.take_while(is_space).is_empty();
        if has_space && self.rest().starts_with("-}}") {
            self.offset -= 1;
        }
        has_space
    }

    pub fn is_at_action_end(&self) -> bool {
        let rest = self.rest();
        rest.starts_with("}}") || rest.strip_prefix(is_space).is_some_and(|rest| rest.starts_with("-}}"))
    }

    /// Reads `}}`, or ` -}}` and the white space after it.
    pub fn close_action(&mut self) -> Parsed<()> {
        self.skip_space();
        if !self.is_at_action_end() {
            return Err(self.unexpected());
        }
        let trims = !self.eat("}}");
        if trims {
            self.offset += " -}}".len();
        }
        self.check_code_size()?;
        self.code_left -= self.offset - self.action_start;
        if trims {
            self.take_while(is_space);
        }
        Ok(())
    }

    pub fn check_code_size(&self) -> Parsed<()> {
        if self.offset - self.action_start > self.code_left {
            let limit = self.dialect.max_code_bytes() >> 10;
            return Err(self.error(format!("the templates may have {limit} KiB within {{{{ }}}} at most")));
        }
        Ok(())
    }

    /// Reads the name of a function, a field or a variable, which may be empty.
    pub fn name(&mut self) -> Parsed<&'a str> {
        let name = self.take_while(is_in_name);
        let ends_a_name = |c| is_space(c) || ".,|:()".contains(c);
        if self.peek().is_none_or(ends_a_name) || self.is_at_action_end() {
            Ok(name)
        } else {
            Err(self.unexpected())
        }
    }

    pub fn nested<T>(&mut self, parse: impl FnOnce(&mut Self) -> Parsed<T>) -> Parsed<T> {
        if self.nesting >= MAX_NESTING {
            return Err(self.error(format!("blocks and parentheses nest more than {MAX_NESTING} deep")));
        }
        self.nesting += 1;
        let parsed = with_stack(|| parse(self));
        self.nesting -= 1;
        parsed
    }

    pub fn unexpected(&self) -> LineError {
        match self.peek() {
            None => self.error_at(self.action_start, "this action has no closing }}"),
            Some(_) if self.is_at_action_end() => self.error("the action ends too early"),
            Some(c) => self.error(format!("unexpected {c:?} in an action")),
        }
    }

    pub fn error(&self, message: impl Into<String>) -> LineError {
        self.error_at(self.offset, message)
    }

    pub fn error_at(&self, offset: usize, message: impl Into<String>) -> LineError {
        let before = self.source.as_bytes().get(..offset).unwrap_or(self.source.as_bytes());
        LineError::new(memchr::memchr_iter(b'\n', before).count() + 1, message)
    }
}
