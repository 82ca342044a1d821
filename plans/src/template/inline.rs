//! A value in `operator.yaml` whose strings are templates.

use std::sync::Arc;

use serde_json::Value;

use super::Template;

#[derive(Clone, Debug)]
pub enum Inline {
    /// It has no template in it.
    Literal(Value),
    /// `key` tells it from the package's other inline templates, and `line` is where it begins.
    Text {
        template: Arc<Template>,
        key: String,
        line: usize,
    },
    List(Vec<Inline>),
    Map(Vec<(String, Inline)>),
}

impl Inline {
    pub fn templates(&self) -> Vec<&Template> {
        match self {
            Self::Literal(_) => Vec::new(),
            Self::Text { template, .. } => vec![template],
            Self::List(items) => items.iter().flat_map(Self::templates).collect(),
            Self::Map(fields) => fields.iter().flat_map(|(_, field)| field.templates()).collect(),
        }
    }

    /// The value, with each template replaced by what `text` makes of it.
    pub fn render<E>(&self, text: &impl Fn(&Template, &str, usize) -> Result<String, E>) -> Result<Value, E> {
        match self {
            Self::Literal(value) => Ok(value.clone()),
            Self::Text { template, key, line } => text(template, key, *line).map(Value::String),
            Self::List(items) => items.iter().map(|item| item.render(text)).collect(),
            Self::Map(fields) => {
                fields.iter().map(|(key, field)| Ok((key.clone(), field.render(text)?))).collect()
            }
        }
    }
}
