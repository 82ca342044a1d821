//! Evaluates pipelines: their commands, operands, fields and calls of functions.

use super::{Datum, Machine, Outcome};
use crate::template::NO_SUCH_KEY;
use crate::template::dialect::Dialect;
use crate::template::functions::{Arity, Call, Callee, Untyped};
use crate::template::syntax::{File, Operand, Pipeline, Term};
use crate::template::value::{Text, Value};
use crate::template::{inheritance, methods};

/// What a command passes to its function or method.
#[derive(Default)]
struct Given<'a> {
    written: &'a [Operand],
    /// The result of the command before it, which is the last argument.
    piped: Option<Datum>,
}

impl Given<'_> {
    fn is_empty(&self) -> bool {
        self.written.is_empty() && self.piped.is_none()
    }
}

/// Arguments that lie on the machine's stack.
struct Pushed {
    first: usize,
    untyped: Untyped,
}

impl Machine<'_> {
    pub(super) fn pipeline(&mut self, file: &File, pipeline: &Pipeline, dot: &Datum) -> Outcome<Datum> {
        let mut piped = None;
        for command in &pipeline.commands {
            if matches!(command.head.term, Term::Nil) {
                self.offset = command.head.offset;
                return Err("nil is not a command".into());
            }
            let given = Given { written: &command.arguments, piped: piped.take() };
            let result = self.operand(file, &command.head, given, dot)?;
            // Go takes each result out of its interface, which makes a nil into no value at all.
            piped = Some(result.filter(|value| !value.is_nil()));
        }
        let result = piped.flatten();
        for &variable in &pipeline.variables {
            if pipeline.assigns {
                *self.variable(variable)? = result.clone();
            } else {
                self.variables.push((variable, result.clone()));
            }
        }
        Ok(result)
    }

    fn operand(&mut self, file: &File, operand: &Operand, given: Given, dot: &Datum) -> Outcome<Datum> {
        self.offset = operand.offset;
        self.session.meter.read(16 + (operand.fields.end - operand.fields.start) as usize)?;
        if operand.fields.is_empty() {
            return self.term(file, operand, given, dot);
        }
        let mut receiver = self.term(file, operand, Given::default(), dot)?;
        let mut names = file.slice(operand.fields).split('.').peekable();
        while let Some(name) = names.next() {
            self.offset = operand.offset;
            if names.peek().is_none() {
                return self.field(file, receiver, name, given, dot);
            }
            receiver = self.field(file, receiver, name, Given::default(), dot)?;
        }
        Ok(receiver)
    }

    fn term(&mut self, file: &File, operand: &Operand, given: Given, dot: &Datum) -> Outcome<Datum> {
        Ok(Some(match &operand.term {
            Term::Function(callee) => return self.function(file, *callee, given, dot),
            _ if !given.is_empty() => return Err("only a function or a method takes arguments".into()),
            Term::Dot => return Ok(dot.clone()),
            Term::Variable(variable) => return self.variable(*variable).cloned(),
            Term::Group(pipeline) => return self.nested(|machine| machine.pipeline(file, pipeline, dot)),
            Term::Nil => Value::Nil,
            Term::Bool(flag) => Value::Bool(*flag),
            Term::Int(number) => Value::Int(*number),
            Term::Float(number) => Value::Float(*number),
            Term::Text(text) => Value::Text(text.clone()),
        }))
    }

    fn field(
        &mut self,
        file: &File,
        receiver: Datum,
        name: &str,
        given: Given,
        dot: &Datum,
    ) -> Outcome<Datum> {
        let allows_missing_keys = self.session.dialect == Dialect::Helm;
        let Some(receiver) = receiver else {
            return if allows_missing_keys { Ok(None) } else { Err(format!("{NO_SUCH_KEY}{name:?}")) };
        };
        if let Some((arity, method)) = methods::find(&receiver, name) {
            let pushed = self.push_arguments(file, given, dot)?;
            return self.invoke(name, arity, pushed, |call| method(&receiver, call)).map(Some);
        }
        match &receiver {
            Value::Map(_) if !given.is_empty() => {
                Err(format!("{name} is not a method, and takes no arguments"))
            }
            Value::Map(map) if allows_missing_keys && !map.is_struct() => {
                Ok(Some(map.get_or_zero(name.as_bytes())))
            }
            Value::Map(map) => map.get(name).map(Some).ok_or_else(|| format!("{NO_SUCH_KEY}{name:?}")),
            Value::Nil => Err(format!("cannot read .{name}, because the value before it is nil")),
            other => Err(format!("a value of type {} has no field {name}", other.type_name())),
        }
    }

    fn function(&mut self, file: &File, callee: Callee, given: Given, dot: &Datum) -> Outcome<Datum> {
        let result = match callee {
            Callee::And => return self.first_that_is(false, file, given, dot),
            Callee::Or => return self.first_that_is(true, file, given, dot),
            Callee::Plain((name, arity, function)) => {
                let pushed = self.push_arguments(file, given, dot)?;
                self.invoke(name, *arity, pushed, function)?
            }
            Callee::Random((name, arity, function)) => {
                let pushed = self.push_arguments(file, given, dot)?;
                let draw = self.session.next_draw(self.place(name)?)?;
                let make = |call: &Call| function(call.session.seed_of(&draw), call);
                self.invoke(name, *arity, pushed, |call| inheritance::settle(call, &draw, make(call)?))?
            }
            Callee::Include => {
                let (name, data) = self.text_and_data("include", file, given, dot)?;
                Value::Text(self.include(&name, data)?)
            }
            Callee::Tpl => {
                let (source, data) = self.text_and_data("tpl", file, given, dot)?;
                Value::Text(self.tpl(&source, data)?)
            }
        };
        Ok(Some(result))
    }

    /// `and` and `or`. They give the first argument of this truth, or else the last, and evaluate none after it.
    fn first_that_is(&mut self, truth: bool, file: &File, given: Given, dot: &Datum) -> Outcome<Datum> {
        if given.is_empty() {
            return Err("`and` and `or` need an argument".into());
        }
        let mut last = None;
        for operand in given.written {
            last = self.operand(file, operand, Given::default(), dot)?;
            if last.as_ref().is_some_and(Value::is_true) == truth {
                return Ok(last);
            }
        }
        Ok(given.piped.unwrap_or(last))
    }

    fn text_and_data(
        &mut self,
        function: &str,
        file: &File,
        given: Given,
        dot: &Datum,
    ) -> Outcome<(Text, Value)> {
        let Pushed { first, .. } = self.push_arguments(file, given, dot)?;
        let result = match &self.arguments[first..] {
            [Value::Text(text), data] => Ok((text.clone(), data.clone())),
            [other, _] => Err(format!("{function}: expected a string, got {}", other.type_name())),
            all => Err(format!("{function}: takes 2 arguments, not {}", all.len())),
        };
        self.arguments.truncate(first);
        result
    }

    fn push_arguments(&mut self, file: &File, given: Given, dot: &Datum) -> Outcome<Pushed> {
        let offset = self.offset;
        let mut pushed = Pushed { first: self.arguments.len(), untyped: Untyped::default() };
        for (index, operand) in given.written.iter().enumerate() {
            let datum = self.operand(file, operand, Given::default(), dot)?;
            if datum.is_none() || operand.is_constant() {
                pushed.untyped.insert(index);
            }
            self.arguments.push(datum.unwrap_or_default());
        }
        if let Some(datum) = given.piped {
            if datum.is_none() {
                pushed.untyped.insert(given.written.len());
            }
            self.arguments.push(datum.unwrap_or_default());
        }
        self.offset = offset;
        Ok(pushed)
    }

    fn invoke(
        &mut self,
        name: &str,
        arity: Arity,
        Pushed { first, untyped }: Pushed,
        function: impl FnOnce(&Call) -> Outcome<Value>,
    ) -> Outcome<Value> {
        let call = Call { arguments: &self.arguments[first..], untyped, session: self.session };
        let result = call.run(arity, function).map_err(|why| format!("{name}: {why}"));
        self.arguments.truncate(first);
        result
    }
}
