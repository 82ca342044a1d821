//! One walk over a parsed template. It finds what Go would refuse, and plants the calls through
//! which the meter follows a rendering.

use gotmpl::parse::{ActionNode, CommandNode, Expr, ListNode, Node, Number, PipeNode, Pos, TextNode};

use super::{functions, meter};
use crate::problem::{LineError, suggest};

/// Go's own functions that make new text, and must be metered from outside.
const PRINTERS: [&str; 6] = ["print", "printf", "println", "html", "js", "urlquery"];
const OTHER_BUILT_INS: [&str; 13] =
    ["and", "or", "not", "eq", "ne", "lt", "le", "gt", "ge", "len", "index", "slice", "call"];

pub(super) struct Findings<'a> {
    source: &'a str,
    newlines: Vec<usize>,
    pub errors: Vec<LineError>,
}

impl<'a> Findings<'a> {
    pub fn new(source: &'a str) -> Self {
        Self {
            source,
            newlines: source.match_indices('\n').map(|(offset, _)| offset).collect(),
            errors: Vec::new(),
        }
    }

    /// gotmpl gives text the line on which it ends, and its offset from before it was trimmed.
    fn start_of(&self, text: &TextNode) -> Pos {
        let trimmed = self.source.get(text.pos.offset..).and_then(|rest| rest.find(&*text.text)).unwrap_or(0);
        let offset = text.pos.offset + trimmed;
        Pos::new(offset, self.newlines.partition_point(|&newline| newline < offset) + 1)
    }

    pub fn list(&mut self, list: &mut ListNode) {
        for mut node in std::mem::take(&mut list.nodes) {
            let step = match &mut node {
                Node::Text(text) => Some((meter::AT_TEXT, self.start_of(text))),
                Node::Action(action) => {
                    self.pipe(&mut action.pipe);
                    Some((meter::AT_ACTION, action.pos))
                }
                Node::Template(call) => {
                    call.pipe.iter_mut().for_each(|pipe| self.pipe(pipe));
                    Some((meter::AT_ACTION, call.pos))
                }
                Node::If(block) | Node::Range(block) | Node::With(block) => {
                    self.pipe(&mut block.pipe);
                    self.list(&mut block.body);
                    block.else_body.iter_mut().for_each(|body| self.list(body));
                    Some((meter::AT_ACTION, block.pos))
                }
                Node::List(inner) => {
                    self.list(inner);
                    None
                }
                Node::Define(_) | Node::Break(_) | Node::Continue(_) => None,
            };
            if let Some((function, pos)) = step {
                let line = Expr::Number(pos, Number::Int(pos.line as i64));
                list.nodes.push(Node::Action(ActionNode { pos, pipe: call(pos, function, line) }));
            }
            list.nodes.push(node);
        }
    }

    fn pipe(&mut self, pipe: &mut PipeNode) {
        for mut command in std::mem::take(&mut pipe.commands) {
            command.args.iter_mut().for_each(|arg| self.expression(arg));
            let pos = command.pos;
            let prints =
                matches!(command.args.first(), Some(Expr::Identifier(_, f)) if PRINTERS.contains(&&**f));
            for arg in command.args.iter_mut().skip(1).filter(|_| prints) {
                *arg = Expr::Pipe(pos, call(pos, meter::WEIGH, arg.clone()));
            }
            pipe.commands.push(command);
            if prints {
                pipe.commands
                    .push(CommandNode { pos, args: vec![Expr::Identifier(pos, meter::WEIGH.into())] });
            }
        }
    }

    fn expression(&mut self, expression: &mut Expr) {
        match expression {
            Expr::Identifier(pos, name) if !known().any(|function| function == name.as_str()) => {
                let help = suggest(name, known()).map_or(String::new(), |help| format!("; {help}"));
                self.errors.push(LineError::new(pos.line, format!("there is no function {name:?}{help}")));
            }
            Expr::Pipe(_, pipe) => self.pipe(pipe),
            Expr::Chain(_, inner, _) => self.expression(inner),
            _ => {}
        }
    }
}

fn known() -> impl Iterator<Item = &'static str> {
    OTHER_BUILT_INS.into_iter().chain(PRINTERS).chain(functions::all().keys().map(String::as_str))
}

fn call(pos: Pos, function: &str, argument: Expr) -> PipeNode {
    let args = vec![Expr::Identifier(pos, function.into()), argument];
    PipeNode { pos, decl: Vec::new(), commands: vec![CommandNode { pos, args }], is_assign: false }
}
