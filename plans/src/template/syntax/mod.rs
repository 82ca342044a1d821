//! The syntax tree of a template file. It points into the file's text, and copies almost none of it.

mod blocks;
mod literals;
mod pipelines;
mod scanner;
pub(super) mod walk;

use std::collections::HashMap;
use std::sync::OnceLock;

pub(super) use self::blocks::parse;
use super::functions::Callee;
use super::value::Text;

pub(super) struct File {
    pub source: Box<str>,
    /// What the file defines, in the order in which the definitions end. Its own body is the last.
    pub definitions: Vec<Definition>,
    /// The name of each call of a random function, by its offset. They are worked out when one is first needed.
    pub random_sites: OnceLock<HashMap<u32, String>>,
    newlines: OnceLock<Vec<usize>>,
}

pub(super) struct Definition {
    /// `None` for the file's own body.
    pub name: Option<Text>,
    pub offset: usize,
    pub nodes: Box<[Node]>,
}

#[derive(Clone, Copy, Default)]
pub(super) struct Span {
    pub start: u32,
    pub end: u32,
}

pub(super) enum Node {
    Text(Span),
    Action(Pipeline),
    /// An `if` or a `with`, and each `else if` or `else with` after it.
    Choice {
        sets_dot: bool,
        branches: Box<[Branch]>,
        otherwise: Box<[Node]>,
    },
    Range {
        branch: Box<Branch>,
        otherwise: Box<[Node]>,
    },
    Template {
        name: Text,
        offset: u32,
        argument: Option<Box<Pipeline>>,
    },
    Break,
    Continue,
}

pub(super) struct Branch {
    pub pipeline: Pipeline,
    pub nodes: Box<[Node]>,
}

/// The number of a variable's name within its file.
pub(super) type Variable = u32;
/// The variable `$`.
pub(super) const ROOT: Variable = 0;

pub(super) struct Pipeline {
    pub offset: u32,
    /// The variables that get its value. Only a `range` may have two.
    pub variables: Box<[Variable]>,
    /// The variables exist already.
    pub assigns: bool,
    pub commands: Box<[Command]>,
}

pub(super) struct Command {
    pub head: Operand,
    pub arguments: Box<[Operand]>,
}

pub(super) struct Operand {
    pub term: Term,
    pub offset: u32,
    /// The fields after the term, such as `Values.image.tag`. It may be empty.
    pub fields: Span,
}

pub(super) enum Term {
    Dot,
    Variable(Variable),
    Nil,
    Bool(bool),
    Int(i64),
    Float(f64),
    Text(Text),
    Function(Callee),
    Group(Box<Pipeline>),
}

impl File {
    pub fn slice(&self, span: Span) -> &str {
        self.source.get(span.start as usize..span.end as usize).unwrap_or_default()
    }

    pub fn line(&self, offset: usize) -> usize {
        let find = || memchr::memchr_iter(b'\n', self.source.as_bytes()).collect();
        self.newlines.get_or_init(find).partition_point(|&newline| newline < offset) + 1
    }

    /// The index of the file's own body among its definitions.
    pub fn body(&self) -> usize {
        self.definitions.len().saturating_sub(1)
    }
}

impl Definition {
    /// A definition that holds only white space replaces no other.
    pub fn is_blank(&self, source: &str) -> bool {
        let is_space = |span: &Span| {
            source.get(span.start as usize..span.end as usize).is_none_or(|text| text.trim().is_empty())
        };
        self.nodes.iter().all(|node| matches!(node, Node::Text(span) if is_space(span)))
    }
}

impl Span {
    fn new(start: usize, end: usize) -> Self {
        Self { start: start as u32, end: end as u32 }
    }

    pub fn is_empty(self) -> bool {
        self.start == self.end
    }
}

impl Operand {
    /// Whether it is written out, so that Go gives it the type of the parameter that it is passed to.
    pub fn is_constant(&self) -> bool {
        matches!(self.term, Term::Nil | Term::Bool(_) | Term::Int(_) | Term::Float(_) | Term::Text(_))
    }
}
