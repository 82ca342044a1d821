//! Visits the parts of a syntax tree, in every branch, without running it.

use super::{Command, Node, Operand, Pipeline, Term};
use crate::template::functions::Callee;

pub(in crate::template) enum Part<'a> {
    /// A command's arguments come before its head.
    Operand {
        operand: &'a Operand,
        /// It is handed, as it is, to a definition.
        is_passed_on: bool,
    },
    /// A call by `template` or `include`. It has no name if that is computed.
    Call { name: Option<&'a [u8]>, offset: u32 },
}

pub(in crate::template) fn nodes<'a>(all: &'a [Node], visit: &mut impl FnMut(Part<'a>)) {
    for node in all {
        match node {
            Node::Text(_) | Node::Break | Node::Continue => {}
            Node::Action(action) => pipeline(action, visit),
            Node::Choice { branches, otherwise, .. } => {
                for branch in branches {
                    pipeline(&branch.pipeline, visit);
                    nodes(&branch.nodes, visit);
                }
                nodes(otherwise, visit);
            }
            Node::Range { branch, otherwise } => {
                pipeline(&branch.pipeline, visit);
                nodes(&branch.nodes, visit);
                nodes(otherwise, visit);
            }
            Node::Template { name, offset, argument } => {
                visit(Part::Call { name: Some(name), offset: *offset });
                match argument.as_deref().map(|argument| (argument, &*argument.commands)) {
                    Some((_, [only])) if only.arguments.is_empty() => operand(&only.head, true, visit),
                    Some((argument, _)) => pipeline(argument, visit),
                    None => {}
                }
            }
        }
    }
}

fn pipeline<'a>(pipeline: &'a Pipeline, visit: &mut impl FnMut(Part<'a>)) {
    for Command { head, arguments } in &pipeline.commands {
        let includes = matches!(head.term, Term::Function(Callee::Include));
        if includes {
            let name = match arguments.first().map(|first| &first.term) {
                Some(Term::Text(name)) => Some(&**name),
                _ => None,
            };
            visit(Part::Call { name, offset: head.offset });
        }
        for argument in arguments {
            operand(argument, includes, visit);
        }
        operand(head, false, visit);
    }
}

fn operand<'a>(operand: &'a Operand, is_passed_on: bool, visit: &mut impl FnMut(Part<'a>)) {
    if let Term::Group(inner) = &operand.term {
        pipeline(inner, visit);
    }
    visit(Part::Operand { operand, is_passed_on });
}
