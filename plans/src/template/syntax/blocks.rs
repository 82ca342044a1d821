//! Parses text, comments and the blocks that hold them: `if`, `with`, `range`, `define` and `block`.

use std::collections::HashSet;

use super::pipelines::Position;
use super::scanner::{Parsed, Parser, is_in_name, is_space};
use super::{Branch, Definition, File, Node, Span};
use crate::problem::{LineError, suggest};
use crate::template::dialect::Dialect;
use crate::template::functions;
use crate::template::value::{Text, lossy};

/// More would tell the author nothing new.
const MAX_UNKNOWN_FUNCTIONS: usize = 50;

/// Parses one file. `code` counts the bytes within `{{ }}` of all the files that share a limit.
pub(in crate::template) fn parse(
    source: &str,
    dialect: Dialect,
    code: &mut usize,
) -> Result<File, Vec<LineError>> {
    let mut parser = Parser::new(source, dialect, dialect.max_code_bytes().saturating_sub(*code));
    let outcome = parser.file();
    *code = dialect.max_code_bytes() - parser.code_left;
    outcome.map_err(|error| vec![error])?;
    if !parser.unknown_functions.is_empty() {
        let unknown = parser.unknown_functions.iter().take(MAX_UNKNOWN_FUNCTIONS);
        let explain = |&(name, offset): &(&str, usize)| {
            let help = suggest(name, functions::names(dialect)).map_or(String::new(), |it| format!("; {it}"));
            parser.error_at(offset, format!("there is no function {name:?}{help}"))
        };
        return Err(unknown.map(explain).collect());
    }
    Ok(File {
        source: source.into(),
        definitions: parser.definitions,
        random_sites: Default::default(),
        newlines: Default::default(),
    })
}

/// What has ended a list of nodes.
#[derive(Clone, Copy, PartialEq)]
enum Stop {
    EndOfFile,
    /// Its action has been read.
    End,
    /// Its action has been read up to the keyword.
    Else,
}

/// The keyword that began a block, and where it is.
type Opening<'a> = (&'a str, usize);

impl<'a> Parser<'a> {
    fn file(&mut self) -> Parsed<()> {
        let (nodes, stop) = self.nodes(true)?;
        let stray = match stop {
            Stop::EndOfFile => {
                self.definitions.push(Definition { name: None, offset: 0, nodes });
                return self.check_definitions();
            }
            Stop::End => "end",
            Stop::Else => "else",
        };
        Err(self.error_at(self.action_start, format!("this {{{{ {stray} }}}} belongs to no block")))
    }

    fn check_definitions(&self) -> Parsed<()> {
        let mut seen = HashSet::new();
        for definition in self.definitions.iter().filter(|it| !it.is_blank(self.source)) {
            if let Some(name) = &definition.name
                && !seen.insert(name)
                && !self.dialect.is_lenient()
            {
                return Err(self.error_at(definition.offset, format!("{:?} is defined twice", lossy(name))));
            }
        }
        Ok(())
    }

    fn nodes(&mut self, is_top_level: bool) -> Parsed<(Box<[Node]>, Stop)> {
        let mut nodes = Vec::new();
        let stop = loop {
            if !self.text_and_opening(&mut nodes) {
                break Stop::EndOfFile;
            }
            if self.eat("/*") {
                self.comment()?;
                continue;
            }
            self.skip_space();
            let start = self.offset;
            let keyword = self.keyword()?;
            let opening = (keyword, start);
            match keyword {
                "end" => {
                    self.close_action()?;
                    break Stop::End;
                }
                "else" => break Stop::Else,
                "if" | "with" => nodes.push(self.nested(|parser| parser.choice(opening))?),
                "range" => nodes.push(self.nested(|parser| parser.range(opening))?),
                "define" if is_top_level => {
                    let name = self.template_name()?;
                    self.close_action()?;
                    self.definition(name, opening)?;
                }
                "define" => return Err(self.error("a {{ define }} cannot stand within a block")),
                "template" | "block" => nodes.push(self.call(opening)?),
                "break" | "continue" => nodes.push(self.jump(keyword)?),
                _ => nodes.push(Node::Action(self.pipeline(Position::Action)?)),
            }
        };
        Ok((nodes.into(), stop))
    }

    /// Reads the text up to the next `{{`, and that too. Tells whether there was one.
    fn text_and_opening(&mut self, nodes: &mut Vec<Node>) -> bool {
        let start = self.offset;
        let rest = self.rest();
        let bytes = rest.as_bytes();
        let found = memchr::memchr_iter(b'{', bytes).find(|&at| bytes.get(at + 1) == Some(&b'{'));
        let mut text = &rest[..found.unwrap_or(rest.len())];
        self.offset += text.len();
        self.action_start = self.offset;
        if self.eat("{{") && self.rest().strip_prefix('-').is_some_and(|after| after.starts_with(is_space)) {
            self.offset += "- ".len();
            text = text.trim_end_matches(is_space);
        }
        if !text.is_empty() {
            nodes.push(Node::Text(Span::new(start, start + text.len())));
        }
        found.is_some()
    }

    fn comment(&mut self) -> Parsed<()> {
        let length = self.rest().find("*/").ok_or_else(|| self.error("this comment has no closing */"))?;
        self.offset += length + "*/".len();
        if !self.is_at_action_end() {
            return Err(self.error("a comment must end with */}} or */ -}}"));
        }
        // A comment takes no memory, so only its delimiters count as code.
        self.action_start += length;
        self.close_action()
    }

    /// Reads a keyword if one comes next, and otherwise nothing.
    fn keyword(&mut self) -> Parsed<&'a str> {
        let start = self.offset;
        let word = self.take_while(is_in_name);
        self.offset = start;
        match word {
            "if" | "with" | "range" | "else" | "end" | "define" | "template" | "block" | "break"
            | "continue" => self.name(),
            _ => Ok(""),
        }
    }

    /// The nodes of a block, up to its `else` or its `end`.
    fn block(&mut self, (keyword, offset): Opening) -> Parsed<(Box<[Node]>, Stop)> {
        match self.nodes(false)? {
            (_, Stop::EndOfFile) => {
                Err(self.error_at(offset, format!("this {{{{ {keyword} }}}} has no {{{{ end }}}}")))
            }
            block => Ok(block),
        }
    }

    fn block_to_end(&mut self, opening: Opening) -> Parsed<Box<[Node]>> {
        match self.block(opening)? {
            (nodes, Stop::End) => Ok(nodes),
            _ => Err(self.error("this {{ else }} is out of place")),
        }
    }

    fn choice(&mut self, opening: Opening) -> Parsed<Node> {
        let (keyword, _) = opening;
        let mark = self.scope.mark();
        let mut branches = Vec::new();
        let otherwise = loop {
            let pipeline = self.pipeline(Position::Action)?;
            let (nodes, stop) = self.block(opening)?;
            branches.push(Branch { pipeline, nodes });
            if stop == Stop::End {
                break Box::default();
            }
            self.skip_space();
            match self.keyword()? {
                "" => {
                    self.close_action()?;
                    break self.block_to_end(opening)?;
                }
                next if next == keyword => {}
                next => {
                    return Err(
                        self.error(format!("{{{{ else {next} }}}} cannot follow {{{{ {keyword} }}}}"))
                    );
                }
            }
        };
        self.scope.leave(mark);
        Ok(Node::Choice { sets_dot: keyword == "with", branches: branches.into(), otherwise })
    }

    fn range(&mut self, opening: Opening) -> Parsed<Node> {
        let mark = self.scope.mark();
        let pipeline = self.pipeline(Position::Range)?;
        self.scope.loops += 1;
        let (nodes, stop) = self.block(opening)?;
        self.scope.loops -= 1;
        let mut otherwise = Box::default();
        if stop == Stop::Else {
            self.close_action()?;
            otherwise = self.block_to_end(opening)?;
        }
        self.scope.leave(mark);
        Ok(Node::Range { branch: Box::new(Branch { pipeline, nodes }), otherwise })
    }

    fn jump(&mut self, keyword: &str) -> Parsed<Node> {
        if self.scope.loops == 0 {
            return Err(self.error(format!("this {{{{ {keyword} }}}} is outside of any {{{{ range }}}}")));
        }
        self.close_action()?;
        Ok(if keyword == "break" { Node::Break } else { Node::Continue })
    }

    /// A `template`, or a `block`, which also defines what it calls.
    fn call(&mut self, opening: Opening) -> Parsed<Node> {
        let (keyword, offset) = opening;
        let name = self.template_name()?;
        self.skip_space();
        let argument = if keyword == "template" && self.is_at_action_end() {
            self.close_action()?;
            None
        } else {
            Some(Box::new(self.pipeline(Position::Action)?))
        };
        if keyword == "block" {
            self.definition(name.clone(), opening)?;
        }
        Ok(Node::Template { name, offset: offset as u32, argument })
    }

    fn template_name(&mut self) -> Parsed<Text> {
        self.skip_space();
        match self.peek() {
            Some('"' | '`') => self.string(),
            _ => Err(self.error("expected the name of a template, in quotes")),
        }
    }

    /// A definition sees none of the variables around it.
    fn definition(&mut self, name: Text, opening: Opening) -> Parsed<()> {
        let outer = std::mem::take(&mut self.scope);
        let nodes = self.nested(|parser| parser.block_to_end(opening))?;
        self.scope = outer;
        self.definitions.push(Definition { name: Some(name), offset: opening.1, nodes });
        Ok(())
    }
}
