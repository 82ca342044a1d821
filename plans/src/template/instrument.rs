//! One walk over a parsed template. It finds what Go would refuse, notes what the template
//! mentions, and plants calls: for the meter, for maps that change, and to name random call sites.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use gotmpl::parse::{
    ActionNode, CommandNode, Expr, ListNode, Node, Number, PipeNode, Pos, TemplateNode, TextNode,
};
use regex::Regex;

use super::helpers::INCLUDE;
use super::{functions, meter};
use crate::problem::{LineError, suggest};
use crate::variables::{OutputUse, Reads, Site};

/// Go's own functions that make new text, and must be metered from outside.
const PRINTERS: [&str; 6] = ["print", "printf", "println", "html", "js", "urlquery"];
const COMPARISONS: [&str; 6] = ["eq", "ne", "lt", "le", "gt", "ge"];
const OTHER_BUILT_INS: [&str; 6] = ["and", "or", "not", "len", "index", "call"];

/// What a template reads, in any branch.
#[derive(Debug, Default)]
pub struct Mentions {
    /// Each name, with the first place that has it.
    pub params: BTreeMap<String, Site>,
    pub pipes: BTreeMap<String, Site>,
    /// It takes `.Params` as a whole, and so may read any.
    pub all_params: bool,
    /// It calls a random function.
    pub randomness: bool,
    pub variables: Reads,
    /// It hands `.` or `$` to a function, or keeps it, and so may read anything.
    pub whole_data: bool,
    /// The definitions that it calls by name, each with a line.
    pub(super) calls: BTreeMap<String, usize>,
    /// It calls a definition whose name it computes.
    pub(super) calls_any: bool,
}

impl Mentions {
    /// Adds what a definition reads.
    pub(super) fn include(&mut self, other: &Self) {
        for (own, others) in [(&mut self.params, &other.params), (&mut self.pipes, &other.pipes)] {
            for (name, site) in others {
                own.entry(name.clone()).or_insert_with(|| site.clone());
            }
        }
        self.all_params |= other.all_params;
        self.randomness |= other.randomness;
        self.variables.include(&other.variables);
        self.whole_data |= other.whole_data;
        self.calls_any |= other.calls_any;
    }
}

/// Present if the package has shared helpers, as every one in Phaseline's own format may.
#[derive(Clone, Copy)]
pub(super) struct Sharing {
    /// Another file may change a map that this one reads.
    pub changes_maps: bool,
}

pub(super) fn changes_maps(source: &str) -> bool {
    static CHANGERS: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"[{(|=-]\s*(set|unset|merge|mergeOverwrite)\s").expect("a fixed pattern")
    });
    CHANGERS.is_match(source)
}

pub(super) struct Findings<'a> {
    pub mentions: Mentions,
    changes_maps: bool,
    may_include: bool,
    start: Site,
    /// How many call sites have each name so far.
    sites: BTreeMap<String, usize>,
    source: &'a str,
    newlines: Vec<usize>,
    pub errors: Vec<LineError>,
}

impl<'a> Findings<'a> {
    pub fn new(source: &'a str, start: Site, sharing: Option<Sharing>) -> Self {
        Self {
            mentions: Mentions::default(),
            changes_maps: changes_maps(source) || sharing.is_some_and(|sharing| sharing.changes_maps),
            may_include: sharing.is_some(),
            start,
            sites: BTreeMap::new(),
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
            if self.may_include
                && let Node::Template(called) = node
            {
                node = as_include(called);
            }
            let step = match &mut node {
                Node::Text(text) => Some((meter::AT_TEXT, self.start_of(text))),
                Node::Action(action) => {
                    self.pipe(&mut action.pipe);
                    Some((meter::AT_ACTION, action.pos))
                }
                Node::Template(call) => {
                    if let Some(pipe) = &mut call.pipe {
                        self.pipe(pipe);
                    }
                    Some((meter::AT_ACTION, call.pos))
                }
                Node::If(block) | Node::Range(block) | Node::With(block) => {
                    self.pipe(&mut block.pipe);
                    self.list(&mut block.body);
                    if let Some(body) = &mut block.else_body {
                        self.list(body);
                    }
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
            let includes = self.note_call(&command.args);
            for (place, arg) in command.args.iter_mut().enumerate() {
                // What the called definition reads of the data is counted from its own text.
                let had_whole_data = self.mentions.whole_data;
                let is_passed_on = includes && matches!(arg, Expr::Dot(_) | Expr::Variable(..));
                self.expression(arg, place == 0);
                if is_passed_on {
                    self.mentions.whole_data = had_whole_data;
                }
            }
            let pos = command.pos;
            if let Some(site) = command.args.first().and_then(|function| self.site(function)) {
                command.args.insert(1, site);
            }
            let prints =
                matches!(command.args.first(), Some(Expr::Identifier(_, f)) if PRINTERS.contains(&&**f));
            // Comparing costs as much as the text is long, and so does looking it up.
            let unweighed = match command.args.first() {
                Some(Expr::Identifier(_, f)) if prints || COMPARISONS.contains(&&**f) => 1,
                Some(Expr::Identifier(_, f)) if f.as_str() == "index" => 2,
                _ => usize::MAX,
            };
            for arg in command.args.iter_mut().skip(unweighed) {
                *arg = Expr::Pipe(pos, call(pos, meter::WEIGH, arg.clone()));
            }
            pipe.commands.push(command);
            if prints {
                pipe.commands
                    .push(CommandNode { pos, args: vec![Expr::Identifier(pos, meter::WEIGH.into())] });
            }
        }
    }

    /// Tells whether the command is a call of `include`.
    fn note_call(&mut self, command: &[Expr]) -> bool {
        let [Expr::Identifier(pos, function), args @ ..] = command else { return false };
        match args.first() {
            _ if function.as_str() != INCLUDE => return false,
            Some(Expr::String(_, name)) => {
                _ = self.mentions.calls.entry(name.to_string()).or_insert(pos.line)
            }
            _ => self.mentions.calls_any = true,
        }
        true
    }

    /// A random function's site is named by what precedes it on its line, so that a password outlasts
    /// a version of the template that has more lines, or more passwords.
    fn site(&mut self, function: &Expr) -> Option<Expr> {
        const LEAD_BYTES: usize = 200;
        let Expr::Identifier(pos, name) = function else { return None };
        if !functions::is_random(name) {
            return None;
        }
        let before = self.source.get(..pos.offset)?;
        self.mentions.randomness = true;
        let lead = before[before.ceil_char_boundary(before.len().saturating_sub(LEAD_BYTES))..]
            .rsplit('\n')
            .next()?;
        let site = format!("{}{name}", lead.replace(|c: char| c.is_whitespace() || "{(\"'-".contains(c), ""));
        let namesakes = self.sites.entry(site.clone()).or_default();
        *namesakes += 1;
        Some(Expr::String(*pos, format!("{site}#{namesakes}").into()))
    }

    fn mention(&mut self, fields: &[impl AsRef<str>], line: usize) {
        let site = Site { file: self.start.file.clone(), line: self.start.line + line.saturating_sub(1) };
        let fields: Vec<&str> = fields.iter().map(AsRef::as_ref).collect();
        // A helper often gets the data under a name of its own, as in `.top.Params.SIZE`.
        let is_root = |field: &&str| {
            ["Params", "Pipes", "Outputs", "Item", "Index", "Previous", "RunID"].contains(field)
        };
        let start = fields.iter().position(is_root).filter(|_| self.may_include).unwrap_or(0);
        let mentions = &mut self.mentions;
        match &fields[start..] {
            ["Params"] => mentions.all_params = true,
            ["Params", name, ..] => _ = mentions.params.entry((*name).into()).or_insert(site),
            ["Pipes", name, ..] => _ = mentions.pipes.entry((*name).into()).or_insert(site),
            // In KUDO's dialect the names below mean nothing, unless the template has made such fields itself.
            _ if !self.may_include => {}
            ["Outputs"] => mentions.variables.all_outputs = true,
            ["Outputs", task, rest @ ..] => mentions.variables.outputs.push(OutputUse {
                task: (*task).into(),
                key: rest.first().map(|key| (*key).into()),
                is_test: false,
                site,
            }),
            ["Item" | "Index", ..] => _ = mentions.variables.item.get_or_insert(site),
            ["Previous", ..] => mentions.variables.previous = true,
            ["RunID", ..] => mentions.variables.run_id = true,
            _ => {}
        }
    }

    fn expression(&mut self, expression: &mut Expr, is_called: bool) {
        let read = match &*expression {
            Expr::Dot(pos) => Some((*pos, Expr::Dot(*pos), Vec::new())),
            Expr::Field(pos, fields) => Some((*pos, Expr::Dot(*pos), fields.clone())),
            Expr::Variable(pos, name, fields) => {
                Some((*pos, Expr::Variable(*pos, name.clone(), Vec::new()), fields.clone()))
            }
            _ => None,
        };
        if let Some((pos, root, fields)) = read {
            let is_root =
                matches!(&root, Expr::Dot(_)) || matches!(&root, Expr::Variable(_, name, _) if *name == "$");
            self.mentions.whole_data |= is_root && fields.is_empty();
            self.mention(&fields, pos.line);
            if self.changes_maps {
                *expression =
                    Expr::Chain(pos, Box::new(Expr::Pipe(pos, call(pos, meter::LATEST, root))), fields);
            }
            return;
        }
        match expression {
            Expr::Identifier(_, name) if name.as_str() == INCLUDE && self.may_include => {}
            Expr::Identifier(pos, name) if !known().any(|function| function == name.as_str()) => {
                let help = suggest(name, known()).map_or(String::new(), |help| format!("; {help}"));
                self.errors.push(LineError::new(pos.line, format!("there is no function {name:?}{help}")));
            }
            Expr::Identifier(pos, name) if !is_called => {
                let pos = *pos;
                let name = name.clone();
                if let Some(site) = self.site(expression) {
                    *expression = Expr::Pipe(pos, call(pos, &name, site));
                }
            }
            Expr::Pipe(_, pipe) => self.pipe(pipe),
            Expr::Chain(_, inner, _) => self.expression(inner, false),
            _ => {}
        }
    }
}

fn known() -> impl Iterator<Item = &'static str> {
    OTHER_BUILT_INS
        .into_iter()
        .chain(COMPARISONS)
        .chain(PRINTERS)
        .chain(functions::all().keys().map(String::as_str).filter(|name| *name != INCLUDE))
}

/// `template` reaches only the file's own definitions, and `include` also the shared ones.
fn as_include(called: TemplateNode) -> Node {
    let pos = called.pos;
    let data = match called.pipe {
        Some(PipeNode { commands, .. })
            if commands.len() == 1 && matches!(commands[0].args[..], [Expr::Dot(_)]) =>
        {
            Expr::Dot(pos)
        }
        Some(pipe) => Expr::Pipe(pos, pipe),
        None => Expr::Nil(pos),
    };
    let mut pipe = call(pos, INCLUDE, Expr::String(pos, called.name.as_str().into()));
    pipe.commands[0].args.push(data);
    Node::Action(ActionNode { pos, pipe })
}

fn call(pos: Pos, function: &str, argument: Expr) -> PipeNode {
    let args = vec![Expr::Identifier(pos, function.into()), argument];
    PipeNode { pos, decl: Vec::new(), commands: vec![CommandNode { pos, args }], is_assign: false }
}
