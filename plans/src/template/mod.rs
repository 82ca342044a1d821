//! Go templates, with KUDO's functions and with limits on what one rendering may cost.

mod aliases;
mod context;
mod functions;
mod helpers;
mod inline;
mod instrument;
mod meter;

use std::collections::BTreeSet;
use std::fmt;
use std::sync::{Arc, LazyLock};

pub use context::{RenderContext, Seed};
pub use functions::from_json;
use gotmpl::parse::{DefineNode, ListNode, Node, Parser};
use gotmpl::{MissingKey, TemplateError, Value};
pub use helpers::Helpers;
pub use inline::Inline;
pub use instrument::Mentions;
pub use meter::Rendered;
use regex::Regex;

use crate::problem::{LineError, suggest};
use crate::variables::Site;

pub(crate) const NO_SUCH_KEY: &str = "there is no variable, parameter or key ";
/// The name under which the file's own body is kept, beside what it defines.
const ROOT: &str = "\0root";
/// gotmpl bounds the nesting of blocks, but recurses without a bound on `else if`.
const MAX_ELSE_IFS: usize = 1000;
/// Parsed, an action takes some hundred times the room of its text.
const MAX_CODE_BYTES: usize = 512 << 10;
/// Enough for the deepest template that the limits admit, in a debug build.
const STACK_BYTES: usize = 64 << 20;

/// Its clones share the functions.
static BLANK: LazyLock<gotmpl::Template> = LazyLock::new(|| {
    gotmpl::Template::new(ROOT)
        .missing_key(MissingKey::Error)
        .max_range_iters(meter::MAX_STEPS)
        .funcs(functions::all().clone())
});

/// A parsed template file.
pub struct Template {
    file: Arc<Definitions>,
    /// `None` in KUDO's dialect, which has no `include`.
    helpers: Option<Arc<Helpers>>,
    pub mentions: Mentions,
}

/// One file's body and its `define` blocks.
struct Definitions {
    parsed: gotmpl::Template,
    names: BTreeSet<String>,
}

/// What parsing one text needs to know of its package.
pub(crate) struct Setting<'a> {
    /// Where the text begins.
    pub site: Site,
    /// Counts the bytes of the actions in all of a package's templates.
    pub code: &'a mut usize,
}

/// A file, with what its body and each of its definitions mention.
struct Parsed {
    file: Arc<Definitions>,
    body: Mentions,
    definitions: Vec<(String, usize, Mentions)>,
}

impl fmt::Debug for Template {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Template")
    }
}

impl Template {
    /// Parses `source`. Unlike gotmpl, and like Go, this refuses unbalanced blocks, and unknown
    /// functions even in branches that are not taken.
    pub fn parse(source: &str) -> Result<Self, Vec<LineError>> {
        let setting = Setting { site: Site { file: "".into(), line: 1 }, code: &mut 0 };
        Self::parse_in(source, setting, None)
    }

    /// Only with `helpers` may the template call `include`. Errors count their lines from the start of `source`.
    pub(crate) fn parse_in(
        source: &str,
        setting: Setting,
        helpers: Option<&Arc<Helpers>>,
    ) -> Result<Self, Vec<LineError>> {
        let sharing = helpers.map(|helpers| instrument::Sharing { changes_maps: helpers.change_maps });
        let Parsed { file, body: mut mentions, definitions } = parse(source, setting, sharing)?;
        for (_, _, defined) in &definitions {
            mentions.include(defined);
            mentions.calls.extend(defined.calls.clone());
        }
        if let Some(helpers) = helpers {
            let known = || file.names.iter().map(String::as_str).chain(helpers.names());
            let unknown = mentions.calls.iter().filter(|(name, _)| !known().any(|known| known == *name));
            let errors: Vec<_> = unknown
                .map(|(name, line)| {
                    let help = suggest(name, known()).map_or(String::new(), |help| format!("; {help}"));
                    LineError::new(*line, format!("no template defines {name:?}{help}"))
                })
                .collect();
            if !errors.is_empty() {
                return Err(errors);
            }
            helpers.complete(&mut mentions);
        }
        Ok(Self { file, helpers: helpers.cloned(), mentions })
    }

    pub fn render(&self, data: &Value, context: RenderContext) -> Result<Rendered, LineError> {
        stacker::maybe_grow(STACK_BYTES, STACK_BYTES, || {
            let mut output = meter::Output::start();
            context::begin(context);
            helpers::begin(&self.file, self.helpers.as_ref());
            let outcome = self.file.parsed.execute_template_fmt(&mut output, ROOT, data);
            aliases::forget();
            match outcome {
                Ok(()) => Ok(output.finish()),
                Err(error) => Err(output.fault(describe(error))),
            }
        })
    }
}

impl Helpers {
    /// Takes in the definitions of one file.
    pub(crate) fn read(&mut self, source: &str, setting: Setting) -> Result<(), Vec<LineError>> {
        let path = setting.site.file.clone();
        // A helper may be handed a map that its caller has changed.
        let Parsed { file, definitions, .. } =
            parse(source, setting, Some(instrument::Sharing { changes_maps: true }))?;
        self.change_maps |= instrument::changes_maps(source);
        for (name, line, mentions) in definitions {
            if let Some(other) = self.add(name.clone(), &path, &file, mentions) {
                return Err(vec![LineError::new(line, format!("{name:?} is already defined in {other}"))]);
            }
        }
        Ok(())
    }
}

fn parse(
    source: &str,
    setting: Setting,
    sharing: Option<instrument::Sharing>,
) -> Result<Parsed, Vec<LineError>> {
    weigh_code(source, setting.code).map_err(|error| vec![error])?;
    stacker::maybe_grow(STACK_BYTES, STACK_BYTES, || {
        let (mut root, defines) = balanced_tree(source).map_err(|error| vec![error])?;
        let mut parsed = BLANK.clone();
        let mut findings = instrument::Findings::new(source, setting.site, sharing);
        let mut definitions = Vec::new();
        for DefineNode { name, mut body, pos, .. } in defines {
            findings.list(&mut body);
            parsed = parsed.add_parse_tree(&name, body);
            definitions.push((name.to_string(), pos.line, std::mem::take(&mut findings.mentions)));
        }
        findings.list(&mut root);
        if !findings.errors.is_empty() {
            return Err(findings.errors);
        }
        let names = definitions.iter().map(|(name, ..)| name.clone()).collect();
        let file = Arc::new(Definitions { parsed: parsed.add_parse_tree(ROOT, root), names });
        Ok(Parsed { file, body: findings.mentions, definitions })
    })
}

fn weigh_code(source: &str, code: &mut usize) -> Result<(), LineError> {
    static ACTION: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(
            r#"(?s)\{\{(?:-? ?/\*.*?\*/|(?:"(?:[^"\\\n]|\\.)*"|'(?:[^'\\\n]|\\.)*'|`[^`]*`|[^}"'`])*)"#,
        )
        .expect("a fixed pattern")
    });
    for action in ACTION.find_iter(source) {
        *code += action.len() + "}}".len();
        if *code > MAX_CODE_BYTES {
            let message = format!(
                "a package's templates may have {} KiB within {{{{ }}}} at most",
                MAX_CODE_BYTES >> 10
            );
            return Err(LineError::new(source[..action.start()].matches('\n').count() + 1, message));
        }
    }
    Ok(())
}

fn balanced_tree(source: &str) -> Result<(ListNode, Vec<DefineNode>), LineError> {
    static KEYWORD: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"\{\{-?\s*(if|range|with|define|block|end|else\s+(?:if|with)|else)\b")
            .expect("a fixed pattern")
    });
    let line_at = |offset: usize| source[..offset].matches('\n').count() + 1;
    let keywords = || KEYWORD.captures_iter(source).filter_map(|found| found.get(1));
    let chained = |word: &str| word.starts_with("else") && word != "else";
    if let Some(extra) = keywords().filter(|word| chained(word.as_str())).nth(MAX_ELSE_IFS) {
        return Err(LineError::new(
            line_at(extra.start()),
            format!("more than {MAX_ELSE_IFS} `else if` in one file"),
        ));
    }
    // A marker after the text ends up last at the top level only if every block is closed.
    if let Ok((mut root, defines)) = tree(&format!("{source}{MARKER}"))
        && let Some(Node::Action(marker)) = root.nodes.last()
        && marker.pos.offset >= source.len()
        && !source.ends_with('{')
    {
        root.nodes.pop();
        return Ok((root, defines));
    }
    let parsed = tree(source)?;
    let mut open = Vec::new();
    for word in keywords() {
        match word.as_str() {
            "if" | "range" | "with" | "define" | "block" => open.push(word),
            stray if open.is_empty() => {
                return Err(LineError::new(
                    line_at(word.start()),
                    format!("this {{{{ {stray} }}}} belongs to no block"),
                ));
            }
            "end" => drop(open.pop()),
            _ => {}
        }
    }
    match open.pop() {
        Some(word) => {
            let message = format!("this {{{{ {} }}}} has no {{{{ end }}}}", word.as_str());
            Err(LineError::new(line_at(word.start()), message))
        }
        None if source.ends_with('{') => Ok(parsed),
        None => Err(LineError::new(
            line_at(source.trim_end().len()),
            "an {{ else }} or {{ end }} is out of place",
        )),
    }
}

const MARKER: &str = "{{0}}";

fn tree(source: &str) -> Result<(ListNode, Vec<DefineNode>), LineError> {
    // gotmpl's parser indexes past its last token on some unfinished actions.
    let parsed = std::panic::catch_unwind(|| Parser::new(source, "{{", "}}").and_then(Parser::parse));
    let last_line = || source.lines().count().max(1);
    parsed.map_err(|_| LineError::new(last_line(), "an action is not finished"))?.map_err(|error| match error
    {
        TemplateError::Parse { line, message, .. } | TemplateError::Lex { line, message, .. } => {
            LineError::new(line.clamp(1, last_line()), message)
        }
        other => LineError::new(1, other.to_string()),
    })
}

fn describe(error: TemplateError) -> String {
    match error {
        TemplateError::Exec(message) => message,
        TemplateError::MissingKey { key } => format!("{NO_SUCH_KEY}{key:?}"),
        TemplateError::RecursionLimit => "blocks and template calls nest more than 200 deep".into(),
        TemplateError::RangeIterLimit => meter::too_many_steps(),
        other => other.to_string(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn render(source: &str) -> Result<String, String> {
        let parsed = Template::parse(source).map_err(|errors| errors[0].to_string())?;
        let data = from_json(&serde_json::json!({"A": "1"}));
        parsed.render(&data, RenderContext::default()).map(|out| out.text).map_err(|error| error.to_string())
    }

    #[test]
    fn faults_name_their_line() {
        for (source, expected) in [
            ("a\n{{ if .A }}\nb", "line 2: this {{ if }} has no {{ end }}"),
            ("a\n\n{{ end }}\nb", "line 3: this {{ end }} belongs to no block"),
            ("{{ else }}", "line 1: this {{ else }} belongs to no block"),
            ("{{ if false }}\n{{ uppr 1 }}{{ end }}", "line 2: there is no function \"uppr\""),
            ("\n{{ if .A }}\n{{ .B }}{{ end }}", "line 3: there is no variable, parameter or key \"B\""),
            ("\n{{ div 1 0 }}", "line 2: div: division by zero"),
        ] {
            let error = render(source).unwrap_err();
            assert!(error.starts_with(expected), "{source:?} gave {error}");
        }
    }

    #[test]
    fn the_marker_leaves_no_trace() {
        assert_eq!(render("a {{ .A -}}  \n").unwrap(), "a 1");
        assert_eq!(render("a {").unwrap(), "a {");
        assert_eq!(render("").unwrap(), "");
    }

    #[test]
    fn runaway_templates_are_stopped() {
        let chain = |n| format!("{{{{if false}}}}{}{{{{end}}}}", "{{else if false}}".repeat(n));
        for (source, expected) in [
            ("{{ range until 2000 }}{{ range until 2000 }}{{ end }}{{ end }}".into(), "steps"),
            ("{{ until 100000000000 }}".into(), "too large"),
            ("{{ repeat 100000000000 \"x\" }}".into(), "too large"),
            ("{{ indent 100000000000 \"x\" }}".into(), "too large"),
            ("{{ $x := \"x\" }}{{ range until 99 }}{{ $x = print $x $x }}{{ end }}".into(), "too large"),
            (
                "{{ $x := 1 }}{{ range until 99 }}{{ $x = list $x $x \"0123456789\" }}{{ end }}".into(),
                "too large",
            ),
            ("{{ $x := 1 }}{{ range until 9999 }}{{ $x = list $x }}{{ end }}".into(), "levels deep"),
            (
                "{{ $x := repeat 1000000 \"x\" }}{{ range until 99 }}{{ $x }}{{ end }}".into(),
                "renders to more",
            ),
            ("{{ define \"a\" }}{{ template \"a\" }}{{ end }}{{ template \"a\" }}".into(), "200 deep"),
            ("{{ $d := dict }}{{ set $d \"self\" $d }}{{ $d }}".into(), "levels deep"),
            ("{{ randAlpha 100000000000 }}".into(), "too large"),
            ("{{ regexMatch \"((a{999}){999}){999}\" \"\" }}".into(), "regular expression"),
            (chain(MAX_ELSE_IFS), "200 deep"),
            (chain(10_000), "`else if`"),
            (format!("{{{{ list \"}}}}\" {} }}}}", "1 ".repeat(300_000)), "512 KiB"),
        ] {
            let error = render(&source).unwrap_err();
            assert!(error.contains(expected), "{expected}: {error}");
        }
    }

    #[test]
    fn rendered_lines_lead_back_to_the_template() {
        let parsed = Template::parse("{{ range until 3 }}\nx\n{{- end }}\nlast\n").unwrap();
        let rendered = parsed.render(&Value::Nil, RenderContext::default()).unwrap();
        assert_eq!(rendered.text, "\nx\nx\nx\nlast\n");
        assert_eq!([2, 4, 5].map(|line| rendered.source_line(line)), [2, 2, 4]);
    }
}
