//! Runs a syntax tree. This file has the blocks, `pipelines` the expressions, and `calls` the calls of definitions.
//!
//! A template cannot catch an error. So an error is only a message, and the frames that the machine is left
//! with say where it arose.

mod calls;
mod output;
mod pipelines;
mod places;

use std::collections::HashMap;
use std::rc::Rc;
use std::sync::Arc;

pub(super) use self::calls::{Body, Namespace, define_all};
use self::output::Output;
pub use self::output::Rendered;
use super::format;
use super::session::Session;
use super::syntax::{Branch, File, Node, Pipeline, ROOT, Variable};
use super::value::{Text, Value, with_stack};

/// What an expression gives. `None` is Go's invalid value, such as the dot of a template that was called with no
/// argument. It differs from a nil that a map holds: a field of `None` is `None`, and a field of nil is an error.
type Datum = Option<Value>;
type Outcome<T> = Result<T, String>;

pub(super) struct Machine<'a> {
    session: &'a Session<'a>,
    /// Where definitions are looked for, the first before the others.
    namespaces: &'a [&'a Namespace],
    /// The definitions of the `tpl` calls that are under way.
    local_namespaces: Vec<Rc<Namespace>>,
    /// What `tpl` has parsed so far.
    parsed_texts: HashMap<Text, (Body, Rc<Namespace>)>,
    frames: Vec<Frame>,
    /// The offset of what the innermost frame is evaluating.
    offset: u32,
    variables: Vec<(Variable, Datum)>,
    /// Where the variables of the innermost frame begin.
    first_variable: usize,
    /// The arguments of the calls that are being prepared.
    arguments: Vec<Value>,
    /// The key or the item of each loop that is under way.
    turns: Vec<Value>,
    nesting: usize,
    output: Output,
    /// The name of the file that is being rendered, for the places of random values.
    rendered_file: String,
}

/// A call of a definition.
struct Frame {
    body: Body,
    /// Where the frame before this one has called it.
    call_offset: u32,
}

/// Why a rendering has failed.
pub(crate) struct Fault {
    pub message: String,
    /// The line of the fault, and then that of each call which has led to it.
    pub trail: Vec<Spot>,
}

pub(crate) struct Spot {
    /// `None` for a text that was given to `tpl`.
    pub file: Option<Arc<str>>,
    pub line: usize,
    /// The definition that the line is in.
    pub definition: Option<String>,
}

#[derive(PartialEq)]
enum Flow {
    Next,
    Break,
    Continue,
}

impl<'a> Machine<'a> {
    pub fn new(session: &'a Session<'a>, namespaces: &'a [&'a Namespace]) -> Self {
        Self {
            session,
            namespaces,
            local_namespaces: Vec::new(),
            parsed_texts: HashMap::new(),
            frames: Vec::new(),
            offset: 0,
            variables: Vec::new(),
            first_variable: 0,
            arguments: Vec::new(),
            turns: Vec::new(),
            nesting: 0,
            output: Output::default(),
            rendered_file: String::new(),
        }
    }

    /// Renders a file. After a fault, the machine must not be used again.
    pub fn render(&mut self, body: &Body, name: &str, data: Value) -> Result<Rendered, Fault> {
        name.clone_into(&mut self.rendered_file);
        let data = (!data.is_nil()).then_some(data);
        self.call(body, data).map_err(|message| self.fault(message))?;
        std::mem::take(&mut self.output).finish(body).map_err(|line| Fault {
            message: "the template renders bytes that are not UTF-8 text".into(),
            trail: vec![Spot { line, ..body.spot(0) }],
        })
    }

    fn fault(&self, message: String) -> Fault {
        let trail = self.positions().rev().map(|(body, offset)| body.spot(offset));
        Fault { message, trail: trail.collect() }
    }

    /// Each frame's definition and the offset that it has got to, the outermost first.
    fn positions(&self) -> impl DoubleEndedIterator<Item = (&Body, u32)> {
        self.frames.iter().enumerate().map(|(index, frame)| {
            (&frame.body, self.frames.get(index + 1).map_or(self.offset, |callee| callee.call_offset))
        })
    }

    /// Every recursion of the machine goes through here.
    fn nested<T>(&mut self, work: impl FnOnce(&mut Self) -> Outcome<T>) -> Outcome<T> {
        let limit = self.session.dialect.max_nesting();
        if self.nesting >= limit {
            return Err(format!("blocks and template calls nest more than {limit} deep"));
        }
        self.nesting += 1;
        let outcome = with_stack(|| work(self));
        self.nesting -= 1;
        outcome
    }

    fn nodes(&mut self, file: &File, nodes: &[Node], dot: &Datum) -> Outcome<Flow> {
        self.nested(|machine| {
            for node in nodes {
                machine.session.meter.step()?;
                let flow = machine.node(file, node, dot)?;
                if flow != Flow::Next {
                    return Ok(flow);
                }
            }
            Ok(Flow::Next)
        })
    }

    fn node(&mut self, file: &File, node: &Node, dot: &Datum) -> Outcome<Flow> {
        match node {
            Node::Text(span) => {
                self.offset = span.start;
                self.write(file.slice(*span).as_bytes(), true)?;
            }
            Node::Action(pipeline) => {
                let datum = self.pipeline(file, pipeline, dot)?;
                if pipeline.variables.is_empty() {
                    self.offset = pipeline.offset;
                    self.print(datum)?;
                }
            }
            Node::Choice { sets_dot, branches, otherwise } => {
                return self.in_scope(|machine| machine.choice(file, *sets_dot, branches, otherwise, dot));
            }
            Node::Range { branch, otherwise } => {
                return self.in_scope(|machine| machine.range(file, branch, otherwise, dot));
            }
            Node::Template { name, offset, argument } => {
                let data = match argument {
                    Some(pipeline) => self.pipeline(file, pipeline, dot)?,
                    None => None,
                };
                self.offset = *offset;
                let body = self.find(name)?;
                self.call(&body, data)?;
            }
            Node::Break => return Ok(Flow::Break),
            Node::Continue => return Ok(Flow::Continue),
        }
        Ok(Flow::Next)
    }

    fn print(&mut self, datum: Datum) -> Outcome<()> {
        match &datum {
            None => self.write(format::NO_VALUE.as_bytes(), false),
            Some(Value::Text(text)) => self.write(text, false),
            Some(other) => self.write(&format::in_action(other, self.session)?, false),
        }
    }

    fn write(&mut self, text: &[u8], is_source: bool) -> Outcome<()> {
        self.session.meter.read(text.len())?;
        // A line that a definition writes is traced to the call in the rendered file.
        match self.frames.get(1) {
            Some(callee) => self.output.write(text, callee.call_offset, false),
            None => self.output.write(text, self.offset, is_source),
        }
    }

    /// Forgets the variables that `work` declares.
    fn in_scope(&mut self, work: impl FnOnce(&mut Self) -> Outcome<Flow>) -> Outcome<Flow> {
        let mark = self.variables.len();
        let flow = work(self);
        self.variables.truncate(mark);
        flow
    }

    fn choice(
        &mut self,
        file: &File,
        sets_dot: bool,
        branches: &[Branch],
        otherwise: &[Node],
        dot: &Datum,
    ) -> Outcome<Flow> {
        for Branch { pipeline, nodes } in branches {
            let datum = self.pipeline(file, pipeline, dot)?;
            if datum.as_ref().is_some_and(Value::is_true) {
                return self.nodes(file, nodes, if sets_dot { &datum } else { dot });
            }
        }
        self.nodes(file, otherwise, dot)
    }

    fn range(&mut self, file: &File, branch: &Branch, otherwise: &[Node], dot: &Datum) -> Outcome<Flow> {
        let subject = self.pipeline(file, &branch.pipeline, dot)?.unwrap_or_default();
        self.offset = branch.pipeline.offset;
        let mut turns = self.turns_of(&subject, &branch.pipeline)?.peekable();
        if turns.peek().is_none() {
            return self.nodes(file, otherwise, dot);
        }
        for (key, item) in turns {
            self.session.meter.step()?;
            match *branch.pipeline.variables {
                [item_variable] => *self.variable(item_variable)? = Some(item.clone()),
                [key_variable, item_variable] => {
                    *self.variable(key_variable)? = Some(key.clone());
                    *self.variable(item_variable)? = Some(item.clone());
                }
                _ => {}
            }
            self.turns.push(if matches!(key, Value::Text(_)) { key } else { item.clone() });
            let flow = self.in_scope(|machine| machine.nodes(file, &branch.nodes, &Some(item)))?;
            self.turns.pop();
            if flow == Flow::Break {
                break;
            }
        }
        Ok(Flow::Next)
    }

    /// The key and the item of each turn of a loop. A map's are fixed before the first turn.
    fn turns_of<'v>(
        &self,
        subject: &'v Value,
        pipeline: &Pipeline,
    ) -> Outcome<Box<dyn Iterator<Item = (Value, Value)> + 'v>> {
        let indexes = (0..).map(Value::Int);
        let count = self.session.dialect.as_integer(subject);
        Ok(match (subject, count) {
            (Value::Nil, _) => Box::new(std::iter::empty()),
            (Value::List(list), _) => Box::new(indexes.zip(list.items.iter().cloned())),
            (Value::Bytes(bytes), _) => {
                Box::new(indexes.zip(bytes.iter().map(|&byte| Value::Uint(byte.into()))))
            }
            (Value::Map(map), _) if !map.is_struct() => {
                self.session.meter.made(subject.own_size())?;
                Box::new(map.snapshot().into_iter().map(|(key, item)| (Value::Text(key), item)))
            }
            (_, Some(_)) if pipeline.variables.len() > 1 => {
                return Err("a range over a number has only one variable".into());
            }
            (_, Some(count)) => {
                let number = if matches!(subject, Value::Int64(_)) { Value::Int64 } else { Value::Int };
                Box::new(indexes.zip((0..i64::try_from(count).unwrap_or(i64::MAX)).map(number)))
            }
            _ => return Err(format!("range cannot go through a value of type {}", subject.type_name())),
        })
    }

    /// The innermost variable of this name in the present definition.
    fn variable(&mut self, wanted: Variable) -> Outcome<&mut Datum> {
        let own = self.variables.get_mut(self.first_variable..).unwrap_or_default();
        self.session.meter.read(own.len())?;
        let found = own.iter_mut().rfind(|(variable, _)| *variable == wanted);
        found.map(|(_, datum)| datum).ok_or_else(|| "this variable has not been declared with :=".into())
    }

    /// Runs a definition, which sees only the data that it is given.
    fn call(&mut self, body: &Body, data: Datum) -> Outcome<()> {
        let call_offset = self.offset;
        self.frames.push(Frame { body: body.clone(), call_offset });
        self.offset = body.definition().offset as u32;
        let callers_first = std::mem::replace(&mut self.first_variable, self.variables.len());
        self.variables.push((ROOT, data.clone()));
        self.nodes(&body.file, &body.definition().nodes, &data)?;
        self.variables.truncate(self.first_variable);
        self.first_variable = callers_first;
        self.frames.pop();
        self.offset = call_offset;
        Ok(())
    }
}
