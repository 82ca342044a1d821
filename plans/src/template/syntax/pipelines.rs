//! Parses what stands within an action: declarations, commands and their operands.

use super::scanner::{Parsed, Parser, is_in_name};
use super::{Command, Operand, Pipeline, Span, Term, Variable};
use crate::template::functions;

/// Where a pipeline stands, which decides how it ends and how many variables it may have.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Position {
    Action,
    Range,
    Parentheses,
}

impl<'a> Parser<'a> {
    /// Reads a pipeline and the `}}` or `)` that ends it.
    pub fn pipeline(&mut self, position: Position) -> Parsed<Pipeline> {
        self.skip_space();
        let offset = self.offset as u32;
        let (variables, assigns) = self.declaration(position)?;
        let mut commands = Vec::new();
        loop {
            self.skip_space();
            if self.is_at_action_end() || self.peek() == Some(')') {
                break;
            }
            let command = self.command()?;
            let is_dot = matches!(command.head.term, Term::Dot) && command.head.fields.is_empty();
            if !commands.is_empty() && (is_dot || command.head.is_constant()) {
                return Err(self.error("only a function or a method can follow |"));
            }
            commands.push(command);
        }
        if commands.is_empty() {
            return Err(self.error("a value is missing here"));
        }
        if position != Position::Parentheses {
            self.close_action()?;
        } else if !self.eat(")") {
            return Err(self.error("a ( has no closing )"));
        }
        Ok(Pipeline { offset, variables: variables.into(), assigns, commands: commands.into() })
    }

    /// Reads `$a :=`, `$a =` or `$a, $b :=`, if that comes next. The flag is set for `=`.
    fn declaration(&mut self, position: Position) -> Parsed<(Vec<Variable>, bool)> {
        let start = self.offset;
        let mut variables = Vec::new();
        while self.peek() == Some('$') {
            let name = self.variable_name()?;
            self.skip_space();
            let assigns = self.eat("=");
            if assigns || self.eat(":=") {
                variables.push(self.scope.declare(name));
                return Ok((variables, assigns));
            }
            if !self.eat(",") {
                break;
            }
            if position != Position::Range || !variables.is_empty() {
                return Err(self.error("only a range declares several variables, and it has two at most"));
            }
            variables.push(self.scope.declare(name));
            self.skip_space();
        }
        if !variables.is_empty() {
            return Err(self.error("expected a second variable and := after the comma"));
        }
        self.offset = start;
        Ok((variables, false))
    }

    /// Reads a command, and the `|` after it.
    fn command(&mut self) -> Parsed<Command> {
        let head = self.operand()?;
        let mut arguments = Vec::new();
        loop {
            let has_space = self.skip_space();
            if self.is_at_action_end() || self.peek() == Some(')') || self.eat("|") {
                return Ok(Command { head, arguments: arguments.into() });
            }
            if !has_space {
                return Err(self.unexpected());
            }
            arguments.push(self.operand()?);
        }
    }

    fn operand(&mut self) -> Parsed<Operand> {
        self.check_code_size()?;
        let offset = self.offset as u32;
        let term = self.term()?;
        let mut operand = Operand { term, offset, fields: Span::default() };
        let first_dot = self.offset;
        while self.is_at_field() {
            if operand.is_constant() {
                return Err(self.unexpected());
            }
            self.offset += 1;
            self.name()?;
            operand.fields = Span::new(first_dot + 1, self.offset);
        }
        Ok(operand)
    }

    fn is_at_field(&self) -> bool {
        let begins_a_field = |c: char| is_in_name(c) && !c.is_ascii_digit();
        self.rest().strip_prefix('.').is_some_and(|rest| rest.starts_with(begins_a_field))
    }

    fn term(&mut self) -> Parsed<Term> {
        match self.peek() {
            Some('.') if self.is_at_field() => Ok(Term::Dot),
            Some('.') if !self.rest()[1..].starts_with(|c: char| c.is_ascii_digit()) => {
                self.offset += 1;
                if self.peek() == Some('.') { Err(self.unexpected()) } else { Ok(Term::Dot) }
            }
            Some('.' | '+' | '-' | '0'..='9') => self.number(),
            Some('"' | '`') => self.string().map(Term::Text),
            Some('\'') => self.character(),
            Some('$') => {
                let name = self.variable_name()?;
                let variable = self.scope.find(name);
                variable.map(Term::Variable).ok_or_else(|| self.error(format!("undefined variable {name:?}")))
            }
            Some('(') => {
                self.offset += 1;
                let pipeline = self.nested(|parser| parser.pipeline(Position::Parentheses))?;
                Ok(Term::Group(Box::new(pipeline)))
            }
            Some(c) if is_in_name(c) => self.word(),
            _ => Err(self.unexpected()),
        }
    }

    fn variable_name(&mut self) -> Parsed<&'a str> {
        let rest = self.rest();
        self.offset += 1;
        Ok(&rest[..1 + self.name()?.len()])
    }

    fn word(&mut self) -> Parsed<Term> {
        let offset = self.offset;
        Ok(match self.name()? {
            "nil" => Term::Nil,
            "true" => Term::Bool(true),
            "false" => Term::Bool(false),
            name => Term::Function(functions::find(self.dialect, name).unwrap_or_else(|| {
                self.unknown_functions.push((name, offset));
                // The file is refused, so this is never called.
                functions::Callee::And
            })),
        })
    }
}
