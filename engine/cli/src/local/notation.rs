//! A graph in Mermaid or DOT. No text of a package can end its label in either.

use super::graph::{Graph, Node, Shape};
use crate::args::Notation;
use crate::output::text::clean;

pub fn write(graph: &Graph, notation: Notation) -> String {
    let lines = match notation {
        Notation::Mermaid => mermaid(graph),
        Notation::Dot => dot(graph),
    };
    lines.join("\n") + "\n"
}

/// Both languages take a character by its number, after this lead.
fn escape(text: &str, lead: &str) -> String {
    let each = |c: char| {
        if c.is_alphanumeric() || " -_.,()/".contains(c) { c.into() } else { format!("{lead}{};", c as u32) }
    };
    clean(text).chars().map(each).collect()
}

/// The first line is bold.
fn label(node: &Node, lead: &str) -> String {
    let each = |(place, line): (usize, &String)| {
        if place == 0 { format!("<b>{}</b>", escape(line, lead)) } else { escape(line, lead) }
    };
    node.lines.iter().enumerate().map(each).collect::<Vec<_>>().join("<br/>")
}

fn mermaid(graph: &Graph) -> Vec<String> {
    let mut lines = vec!["flowchart LR".into(), format!("  %% {}", escape(&graph.title, "#"))];
    lines.extend(graph.nodes.iter().enumerate().map(|(id, node)| {
        let (open, close) = match node.shape {
            Shape::Plan => ("([", "])"),
            Shape::Step => ("[", "]"),
            Shape::Child => ("[[", "]]"),
        };
        format!("  n{id}{open}\"{}\"{close}", label(node, "#"))
    }));
    for (id, (title, steps)) in graph.phases.iter().enumerate() {
        lines.push(format!("  subgraph p{id}[\"{}\"]", escape(title, "#")));
        lines.extend(steps.iter().map(|step| format!("    n{step}")).chain(["  end".into()]));
    }
    lines.extend(graph.order.iter().map(|(from, to)| format!("  n{from} --> n{to}")));
    lines.extend(graph.calls.iter().map(|(from, to, text)| match text.is_empty() {
        true => format!("  n{from} -.-> n{to}"),
        false => format!("  n{from} -.->|\"{}\"| n{to}", escape(text, "#")),
    }));
    lines
}

fn dot(graph: &Graph) -> Vec<String> {
    // Graphviz reads backslashes even after it has decoded them.
    let literal = |label: String| label.replace("&#92;", "&#92;&#92;");
    let text = |text: &str| {
        if text.is_empty() { "\"\"".into() } else { format!("<{}>", literal(escape(text, "&#"))) }
    };
    let mut lines = vec![
        "digraph package {".into(),
        format!("  graph [rankdir=LR, fontname=Helvetica, labelloc=t, label={}]", text(&graph.title)),
        "  node [fontname=Helvetica, fontsize=11, shape=box]".into(),
    ];
    lines.extend(graph.nodes.iter().enumerate().map(|(id, node)| {
        let look = match node.shape {
            Shape::Plan => ", style=\"rounded,filled\", fillcolor=lightblue",
            Shape::Step => "",
            Shape::Child => ", shape=component",
        };
        format!("  n{id} [label=<{}>{look}]", literal(label(node, "&#")))
    }));
    for (id, (title, steps)) in graph.phases.iter().enumerate() {
        let steps: String = steps.iter().map(|step| format!(" n{step};")).collect();
        lines.push(format!(
            "  subgraph cluster_{id} {{ label={}; fontsize=11; color=gray;{steps} }}",
            text(title)
        ));
    }
    lines.extend(graph.order.iter().map(|(from, to)| format!("  n{from} -> n{to}")));
    lines.extend(graph.calls.iter().map(|(from, to, label)| {
        format!("  n{from} -> n{to} [style=dashed, fontname=Helvetica, fontsize=11, label={}]", text(label))
    }));
    lines.push("}".into());
    lines
}
