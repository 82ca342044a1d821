//! The templates of a package. Each is rendered alone, with its own definitions and the package's helpers.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::sync::Arc;

use super::context::{Answers, RenderContext};
use super::dialect::Dialect;
use super::execute::{Body, Fault, Machine, Namespace, Rendered, define_all};
use super::mentions::Mentions;
use super::session::Session;
use super::syntax;
use super::value::{Value, lossy};
use crate::problem::{LineError, suggest};
use crate::variables::Site;

/// A parsed template file.
pub struct Template {
    body: Body,
    own_definitions: Namespace,
    /// `None` in KUDO's dialect, which has no `include`.
    helpers: Option<Arc<Helpers>>,
    pub mentions: Mentions,
}

/// The `define` blocks of a package's `_*.tpl` files.
#[derive(Default)]
pub struct Helpers {
    definitions: Namespace,
    mentions: BTreeMap<String, Mentions>,
}

/// What parsing one text needs to know of its package.
pub(crate) struct Setting<'a> {
    /// Where the text begins.
    pub site: Site,
    /// Counts the bytes of the actions in all of a package's templates.
    pub code: &'a mut usize,
}

impl fmt::Debug for Template {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Template")
    }
}

fn dialect_of(helpers: Option<&Arc<Helpers>>) -> Dialect {
    if helpers.is_some() { Dialect::Phaseline } else { Dialect::Kudo }
}

fn parse_file(source: &str, setting: &mut Setting, dialect: Dialect) -> Result<Body, Vec<LineError>> {
    let file = syntax::parse(source, dialect, setting.code)?;
    Ok(Body::of_file(Some(setting.site.file.clone()), Arc::new(file)))
}

impl Template {
    /// Parses a template in KUDO's dialect. As in Go, an unknown function is refused even in a branch that is
    /// never taken.
    pub fn parse(source: &str) -> Result<Self, Vec<LineError>> {
        let setting = Setting { site: Site { file: "".into(), line: 1 }, code: &mut 0 };
        Self::parse_in(source, setting, None)
    }

    /// Only with `helpers` may the template call `include`. Errors count their lines from the start of `source`.
    pub(crate) fn parse_in(
        source: &str,
        mut setting: Setting,
        helpers: Option<&Arc<Helpers>>,
    ) -> Result<Self, Vec<LineError>> {
        let dialect = dialect_of(helpers);
        let body = parse_file(source, &mut setting, dialect)?;
        let mut own_definitions = Namespace::new();
        define_all(&mut own_definitions, &body);
        let mentions_of = |definition| Mentions::of(&body.file, definition, &setting.site, dialect);
        let mut mentions = mentions_of(body.definition());
        for definition in body.file.definitions.iter().filter(|definition| definition.name.is_some()) {
            let defined = mentions_of(definition);
            mentions.include(&defined);
            mentions.calls.extend(defined.calls);
        }
        if let Some(helpers) = helpers {
            helpers.check_calls(&mentions, &own_definitions)?;
            helpers.complete(&mut mentions);
        }
        Ok(Self { body, own_definitions, helpers: helpers.cloned(), mentions })
    }

    /// If the template [changes maps](Mentions::changes_maps), `data` is of no use afterwards.
    pub fn render(&self, data: &Value, context: RenderContext) -> Result<Rendered, LineError> {
        let no_answers = Answers::new();
        let session =
            Session::new(dialect_of(self.helpers.as_ref()), &context.seed, context.now, &no_answers);
        let mut namespaces = vec![&self.own_definitions];
        namespaces.extend(self.helpers.as_ref().map(|helpers| &helpers.definitions));
        let rendered = Machine::new(&session, &namespaces).render(&self.body, &context.file, data.clone());
        rendered.map_err(|fault| self.at_own_line(fault))
    }

    /// Puts a fault at the last line of this file that has led to it, and names the helpers from there on.
    fn at_own_line(&self, Fault { mut message, trail }: Fault) -> LineError {
        const NAMED_HELPERS: usize = 5;
        let own = trail.iter().position(|spot| spot.file == self.body.path).unwrap_or(0);
        for spot in trail[..own].iter().take(NAMED_HELPERS) {
            let name = spot.definition.as_deref().unwrap_or_default();
            let file = spot.file.as_deref().unwrap_or_default();
            message = format!("include {name:?}: {file}:{}: {message}", spot.line);
        }
        LineError::new(trail.get(own).map_or(1, |spot| spot.line), message)
    }
}

impl Helpers {
    /// Takes in the definitions of one file.
    pub(crate) fn read(&mut self, source: &str, mut setting: Setting) -> Result<(), Vec<LineError>> {
        let body = parse_file(source, &mut setting, Dialect::Phaseline)?;
        for definition in &body.file.definitions {
            let Some(name) = &definition.name else { continue };
            let mentions = Mentions::of(&body.file, definition, &setting.site, Dialect::Phaseline);
            if self.mentions.insert(lossy(name).into(), mentions).is_some() {
                let other = self.definitions.get(name).unwrap_or(&body).path.as_deref().unwrap_or_default();
                let message = format!("{:?} is already defined in {other}", lossy(name));
                return Err(vec![LineError::new(body.file.line(definition.offset), message)]);
            }
        }
        define_all(&mut self.definitions, &body);
        Ok(())
    }

    fn check_calls(&self, mentions: &Mentions, own: &Namespace) -> Result<(), Vec<LineError>> {
        let is_defined = |name: &str| own.contains_key(name.as_bytes()) || self.mentions.contains_key(name);
        let own_names: BTreeSet<&str> = own.keys().filter_map(|name| str::from_utf8(name).ok()).collect();
        let mut errors = Vec::new();
        for (name, line) in mentions.calls.iter().filter(|(name, _)| !is_defined(name)) {
            let known = own_names.iter().copied().chain(self.mentions.keys().map(String::as_str));
            let help = suggest(name, known).map_or(String::new(), |help| format!("; {help}"));
            errors.push(LineError::new(*line, format!("no template defines {name:?}{help}")));
        }
        if errors.is_empty() { Ok(()) } else { Err(errors) }
    }

    /// Adds what the helpers mention that a template calls, directly or through others.
    fn complete(&self, mentions: &mut Mentions) {
        let mut seen = BTreeSet::new();
        let mut open: Vec<String> = mentions.calls.keys().cloned().collect();
        let mut has_all = false;
        loop {
            if mentions.calls_any && !has_all {
                has_all = true;
                open.extend(self.mentions.keys().cloned());
            }
            let Some(name) = open.pop() else { return };
            if let Some(helper) = self.mentions.get(&name)
                && seen.insert(name)
            {
                mentions.include(helper);
                open.extend(helper.calls.keys().cloned());
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::template::from_json;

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
    fn text_at_the_edges_of_a_file_is_kept_or_trimmed_as_in_go() {
        assert_eq!(render("a {{ .A -}}  \n").unwrap(), "a 1");
        assert_eq!(render("a {").unwrap(), "a {");
        assert_eq!(render("").unwrap(), "");
    }

    #[test]
    fn runaway_templates_are_stopped() {
        for (source, expected) in [
            ("{{ range until 2000 }}{{ range until 2000 }}{{ end }}{{ end }}".into(), "steps"),
            ("{{ until 100000000000 }}".into(), "too large"),
            ("{{ repeat 100000000000 \"x\" }}".into(), "too large"),
            ("{{ indent 100000000000 \"x\" }}".into(), "too large"),
            ("{{ $x := \"x\" }}{{ range until 99 }}{{ $x = print $x $x }}{{ end }}".into(), "too large"),
            (
                "{{ $x := 1 }}{{ range until 99 }}{{ $x = list $x $x \"0123456789\" }}{{ end }}{{ $x }}"
                    .into(),
                "too large",
            ),
            ("{{ $x := 1 }}{{ range until 9999 }}{{ $x = list $x }}{{ end }}{{ $x }}".into(), "levels deep"),
            (
                "{{ $x := repeat 1000000 \"x\" }}{{ range until 99 }}{{ $x }}{{ end }}".into(),
                "renders to more",
            ),
            ("{{ define \"a\" }}{{ template \"a\" }}{{ end }}{{ template \"a\" }}".into(), "1000 deep"),
            ("{{ $d := dict }}{{ set $d \"self\" $d }}{{ $d }}".into(), "levels deep"),
            ("{{ randAlpha 100000000000 }}".into(), "too large"),
            ("{{ regexMatch \"((a{999}){999}){999}\" \"\" }}".into(), "regular expression"),
            ("{{ if 1 }}".repeat(201), "200 deep"),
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
