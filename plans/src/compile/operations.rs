//! Reads the specs of `Approval`, `Wait`, `Exec`, `Http`, `Evict` and `Patch`.

use super::reader::Reader;
use super::templates::{Scalars, Templates};
use crate::operation::{Operation, OperationKind};
use crate::template::Inline;
use crate::yaml::{Content, Node};

pub(super) fn read(
    reader: &mut Reader,
    templates: &mut Templates,
    kind: OperationKind,
    task: &str,
    spec: &Node,
) -> Option<Operation> {
    let faults = reader.count();
    let mut fields =
        Fields { reader, templates, task, what: format!("task {task:?}"), spec, read: Vec::new() };
    match kind {
        OperationKind::Approval => fields.optional(&["message"]),
        OperationKind::Wait => fields.wait(),
        OperationKind::Exec => {
            fields.required("pod");
            fields.optional(&["container", "stdin"]);
            fields.command();
        }
        OperationKind::Http => {
            fields.required("service");
            fields.optional(&["port", "method", "path"]);
            fields.structure("body");
        }
        OperationKind::Evict => fields.required("pod"),
        OperationKind::Patch => {
            fields.need("object");
            fields.object();
            fields.need("patch");
            fields.structure("patch");
        }
    }
    let operation = Operation {
        kind,
        spec: Inline::Map(fields.read),
        until: reader.expression(spec, "until"),
        fail_when: reader.expression(spec, "failWhen"),
        at_most_once: reader.flag(spec, "atMostOnce") == Some(true),
    };
    // A spec without templates is checked now, and any other once it is rendered.
    if reader.count() == faults
        && let Ok(literal) = operation.spec.render(&|_, _, _| Err(()))
        && let Err(why) = operation.check(&literal)
    {
        reader.error(spec.line, format!("task {task:?}: {why}"), None);
    }
    (reader.count() == faults).then_some(operation)
}

struct Fields<'a> {
    reader: &'a mut Reader,
    templates: &'a mut Templates,
    task: &'a str,
    what: String,
    spec: &'a Node,
    read: Vec<(String, Inline)>,
}

impl Fields<'_> {
    fn take(&mut self, key: &str, node: &Node, scalars: Scalars) {
        let value = self.templates.inline(self.reader, node, &format!("tasks/{}/{key}", self.task), scalars);
        self.read.push((key.to_owned(), value));
    }

    fn need(&mut self, key: &str) {
        if self.spec.get(key).is_none() {
            self.reader.error(self.spec.line, format!("{} needs `{key}`", self.what), None);
        }
    }

    fn required(&mut self, key: &str) {
        self.need(key);
        self.optional(&[key]);
    }

    fn optional(&mut self, keys: &[&str]) {
        for key in keys {
            if let Some(node) = self.spec.get(key).filter(|node| self.reader.scalar(node, key).is_some()) {
                self.take(key, node, Scalars::AsWritten);
            }
        }
    }

    /// A text, or a map or a list whose numbers and booleans stay what they are.
    fn structure(&mut self, key: &str) {
        if let Some(node) = self.spec.get(key) {
            let is_text = matches!(node.content, Content::Scalar { .. });
            self.take(key, node, if is_text { Scalars::AsWritten } else { Scalars::Typed });
        }
    }

    fn command(&mut self) {
        let words = self.reader.list(self.spec, "command");
        if words.is_empty() {
            let help = "give the program and its arguments, as in [sh, -c, \"echo hello\"]".to_owned();
            self.reader.error(
                self.spec.line,
                format!("{} needs a list for `command`", self.what),
                Some(help),
            );
        }
        for word in words {
            self.reader.scalar(word, "a word of a command");
        }
        if let Some(command) = self.spec.get("command") {
            self.take("command", command, Scalars::AsWritten);
        }
    }

    fn object(&mut self) {
        let Some(object) = self.reader.map(self.spec, "object") else { return };
        for key in ["apiVersion", "kind", "name"] {
            self.reader.required_text(object, key, "an object");
        }
        self.reader.text(object, "namespace");
        self.take("object", object, Scalars::AsWritten);
    }

    fn wait(&mut self) {
        self.object();
        self.optional(&["condition", "for"]);
        let has = |key| self.spec.get(key).is_some();
        let fault = if has("condition") && has("until") {
            "takes `condition` or `until`, and not both"
        } else if has("object") && !has("condition") && !has("until") {
            "needs `condition` or `until`; `until: self != null` waits for the object to exist"
        } else if !has("object") && (has("condition") || has("until") || has("failWhen")) {
            "needs the `object` to watch"
        } else if !has("object") && !has("for") {
            "needs an `object` to watch, or `for` to sleep"
        } else {
            return;
        };
        self.reader.error(self.spec.line, format!("{} {fault}", self.what), None);
    }
}
