//! Makes up templates and values, from a seed, and compares what we render with what Helm does.
//!
//! `PHASELINE_SEEDS=1000..2000` chooses other seeds.

use std::collections::BTreeMap;
use std::process::Command;

use fastrand::Rng;
use phaseline_plans::yaml;
use serde_json::{Value, json};

type Files = Vec<(String, String)>;
/// The `out` of each object, by its name. It is `None` if the chart does not render.
type Outputs = Option<BTreeMap<String, String>>;

fn seeds(default: u64) -> std::ops::Range<u64> {
    let given = std::env::var("PHASELINE_SEEDS").ok();
    let bounds = given.as_ref().map(|text| text.split_once("..").unwrap());
    bounds.map_or(0..default, |(first, end)| first.parse().unwrap()..end.parse().unwrap())
}

fn outputs(objects: impl Iterator<Item = Value>) -> Outputs {
    let entry =
        |it: Value| (it["name"].as_str().unwrap().to_owned(), it["out"].as_str().unwrap_or("").to_owned());
    Some(objects.filter(|object| !object.is_null()).map(entry).collect())
}

fn ours(files: &Files, given: &str) -> Outputs {
    let files: Vec<_> = files.iter().map(|(path, text)| (path.as_str(), text.as_str())).collect();
    outputs(crate::render(&files, given).ok()?.objects.into_iter().map(|manifest| manifest.object))
}

fn helms(files: &Files, given: &str) -> Outputs {
    let folder = tempfile::tempdir().unwrap();
    let own =
        [("Chart.yaml".to_owned(), crate::CHART.to_owned()), ("../given.yaml".to_owned(), given.to_owned())];
    for (path, text) in own.iter().chain(files) {
        let path = folder.path().join("app").join(path);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, text).unwrap();
    }
    let mut helm = Command::new("helm");
    helm.args(["template", "it", "./app", "-f", "given.yaml", "-n", "default"])
        .env("TZ", "UTC")
        .current_dir(&folder);
    let ran = helm.output().expect("helm on the PATH");
    let text = String::from_utf8(ran.stdout).unwrap();
    ran.status
        .success()
        .then(|| outputs(text.split("\n---\n").map(|it| yaml::parse(it).unwrap().into_json())))?
}

fn pick<'a>(rng: &mut Rng, choices: &[&'a str]) -> &'a str {
    choices[rng.usize(..choices.len())]
}

/// The values that the expressions read.
const VALUES: &str = r#"
text: "Hello, wORLD_of-things 42"
empty: ""
count: 3
big: 12345678
half: 0.5
flag: false
items: [b, a, 1, 2.5, true, null, b]
names: [x10, x9, X, y]
map: {a: 1, b: {c: x, d: [1, {e: f}]}, empty: {}, "a b": "yes"}
other: {a: 0, b: {c: "", z: 1}, empty: {k: v}, list: []}
"#;

const TEXT_PIECES: &[&str] = &[
    "a",
    "B",
    "word ",
    "HTTP",
    "fooBar",
    "1",
    "07",
    "2x",
    ".",
    "-",
    "_",
    " ",
    "  ",
    ":",
    ": ",
    " #",
    "\\n",
    "\\t",
    "'",
    "\\\"",
    "é",
    "😀",
    "/",
    "..",
    "%",
    "*",
    "yes",
    "null",
    "1e3",
    "{",
    "<",
    "=",
    ",",
    "2024-02-29",
    "a very long run of words that has to be folded somewhere ",
];
const PATTERNS: &[&str] = &[
    "[a-z]+",
    "\\\\d*",
    "^.",
    "(\\\\w)(\\\\W)",
    "[^\\\\s,]+",
    "",
    "\\\\b",
    "(?i)b",
    "a|B{1,2}",
    "[[:upper:]]",
    "\\\\.$",
    "[+-/]",
    "{",
    "(",
];
const VERSIONS: &[&str] = &["1.2.3", "v1.2", "1.3.0-rc.1", "0.2.9", "2", "1.2.3+b", "0.0.3", "1.2.0-0"];
const RANGE_SIGNS: &[&str] = &["", "=", "!=", ">", ">=", "<", "<=", "~", "^"];
const BOUNDS: &[&str] =
    &["1", "1.2", "1.2.3", "1.x", "1.2.x", "0.2", "0.0.3", "1.2-0", "1.3.0-0", "2", "0", "*"];
const VERBS: &[&str] = &[
    "%v", "%s", "%d", "%q", "%5v", "%-6s|", "%05d", "%x", "%.2f", "%g", "%e", "%t", "%T", "%+d", "%8.3f",
    "%.2s", "%c", "%%", "%[1]v",
];

/// Each call, by the type of its result. A capital letter stands for an argument: `S` for a string, `I` for an int,
/// `N` for any number, `L` for a list, `M` for a map, `B` for a boolean, `A` for anything, and `P` for a pattern.
const CALLS: &[(char, &str)] = &[
    (
        'S',
        "upper S|lower S|title S|untitle S|swapcase S|snakecase S|kebabcase S|camelcase S|trim S|nospace S|initials S",
    ),
    (
        'S',
        "trimAll S S|trimPrefix S S|trimSuffix S S|substr I I S|trunc I S|abbrev I S|abbrevboth I I S|wrap I S|wrapWith I S S",
    ),
    (
        'S',
        "repeat I S|replace S S S|indent I S|nindent I S|quote A|squote A A|cat A A A|toString A|join S L|plural S S I",
    ),
    (
        'S',
        "b64enc S|b64dec S|b32enc S|sha256sum S|adler32sum S|base S|dir S|clean S|ext S|regexQuoteMeta S|urlquery A|html A|js S",
    ),
    (
        'S',
        "toYaml A|toYaml M|toYaml (dict S S S (list S M))|toYamlPretty (dict S S S (list S M))|toJson A|toPrettyJson A|toRawJson A|toToml M",
    ),
    (
        'S',
        "print A A A|println A A|printf F A|printf F A A|typeOf A|kindOf A|seq I I|seq I I I|duration S|tpl S $",
    ),
    (
        'S',
        "regexFind P S|regexReplaceAll P S \"<$1>\"|regexReplaceAllLiteral P S S|toString (semver V)|(semver V).Prerelease",
    ),
    ('I', "len S|len L|len M|int A|atoi S|(semver V).Compare (semver V)"),
    (
        'N',
        "add A A|sub A A|mul N N|div N N|mod N N|max N A|min N N|add1 A|int64 A|float64 A|floor N|ceil N|round N I",
    ),
    ('N', "addf N N|subf N N|mulf N N|divf N N|maxf N N|minf N A|toDecimal A"),
    (
        'B',
        "eq A A|ne S S|lt N N|ge S S|not A|empty A|has A L|hasKey M S|contains S S|hasPrefix S S|hasSuffix S S|deepEqual A A",
    ),
    ('B', "regexMatch P S|semverCompare R V|semverCompare R V|kindIs \"string\" A|all A A|any A A|isAbs S"),
    (
        'L',
        "list A A|append L A|prepend L A|concat L L|rest L|initial L|reverse L|uniq L|compact L|without L A|sortAlpha L|toStrings L",
    ),
    (
        'L',
        "splitList S S|regexSplit P S I|regexFindAll P S I|until I|untilStep I I I|chunk 2 L|sortAlpha (keys M)|pluck \"a\" M M",
    ),
    (
        'M',
        "dict S A S A|dict \"a\" A \"b\" M|merge (deepCopy M) (deepCopy M)|mergeOverwrite (deepCopy M) (deepCopy M)|pick M \"a\" S|omit M \"a\"",
    ),
    ('M', "set (deepCopy M) S A|unset (deepCopy M) \"b\"|fromYaml (toYaml M)|fromJson (toJson M)|deepCopy M"),
    (
        'A',
        "default A A|coalesce A A A|ternary A A B|first L|last L|and A A|or A A|get M \"a\"|dig \"b\" \"c\" A M|index M S|index L I",
    ),
    ('A', "split S S|splitn S I S|required \"m\" A|(M).b|slice L 1"),
];

fn expression(rng: &mut Rng, kind: char, depth: u32) -> String {
    // Now and then an argument has the wrong type, so that errors are compared too.
    let kind = match kind {
        'F' | 'P' | 'V' | 'R' => kind,
        _ if kind == 'A' || rng.u8(..40) == 0 => {
            rng.choice(['S', 'S', 'I', 'N', 'B', 'L', 'M', 'A']).unwrap()
        }
        _ => kind,
    };
    let families: Vec<_> =
        CALLS.iter().filter(|(result, _)| *result == kind).map(|(_, calls)| *calls).collect();
    if depth == 0 || families.is_empty() || rng.u8(..4) == 0 {
        return leaf(rng, kind);
    }
    let family = pick(rng, &families);
    let call = pick(rng, &Vec::from_iter(family.split('|')));
    let mut text = String::new();
    let mut previous = ' ';
    for (index, c) in call.char_indices() {
        let stands_alone =
            " (".contains(previous) && call[index + 1..].chars().next().is_none_or(|it| " )".contains(it));
        text +=
            &if c.is_ascii_uppercase() && stands_alone { expression(rng, c, depth - 1) } else { c.into() };
        previous = c;
    }
    format!("({text})")
}

fn leaf(rng: &mut Rng, kind: char) -> String {
    let quoted = |text: String| format!("\"{text}\"");
    match kind {
        'S' if rng.u8(..5) == 0 => pick(rng, &[".Values.text", ".Values.empty"]).into(),
        'S' => quoted((0..rng.usize(0..6)).map(|_| pick(rng, TEXT_PIECES)).collect()),
        'I' => rng.i32(-2..9).to_string(),
        'N' => {
            pick(rng, &["7", "-3", "0", "2.5", "0.1", "1e6", ".Values.count", ".Values.big", ".Values.half"])
                .into()
        }
        'B' => pick(rng, &["true", "false", ".Values.flag"]).into(),
        'L' => pick(rng, &[".Values.items", ".Values.names", "(list)", ".Values.map.b.d"]).into(),
        'M' => pick(rng, &[".Values.map", ".Values.other", "(dict)", ".Values.map.b"]).into(),
        'P' => quoted(pick(rng, PATTERNS).into()),
        'V' => quoted(pick(rng, VERSIONS).into()),
        'F' => quoted((0..rng.usize(1..3)).map(|_| pick(rng, VERBS)).collect()),
        'R' => quoted(
            Vec::from_iter(
                (0..rng.usize(1..3)).map(|_| [pick(rng, RANGE_SIGNS), pick(rng, BOUNDS)].concat()),
            )
            .join(", "),
        ),
        _ => pick(rng, &[".Values.missing", "(.Values.missing)", "(.Values.missing).inner"]).into(),
    }
}

fn statement(rng: &mut Rng) -> String {
    let form = pick(
        rng,
        &[
            "{{ A }}",
            "{{ A }}",
            "{{ A | toJson }}",
            "a {{- if A }} b {{ else if A -}} c {{ else }}d{{ end }}",
            "{{ with $v := A }}{{ . }}{{ else }}{{ $v }}{{ end }}",
            "{{ range $k, $v := M }}{{ $k }}={{ $v }},{{ else }}none{{ end }}",
            "{{ $x := 0 }}{{ range L }}{{ if not . }}{{ continue }}{{ end }}{{ $x = . }}{{ end }}{{ $x }}",
        ],
    );
    form.chars()
        .map(|c| if c.is_ascii_uppercase() && c != 'J' { expression(rng, c, 3) } else { c.into() })
        .collect()
}

fn chart_of(statements: &[&String]) -> Files {
    let file = |(index, statement): (usize, &&String)| {
        let body = format!("name: n{index}\nout: {{{{ include \"t{index}\" . | b64enc | quote }}}}");
        (
            format!("templates/{index}.yaml"),
            format!("{{{{ define \"t{index}\" }}}}{statement}{{{{ end }}}}\n{body}"),
        )
    };
    statements.iter().enumerate().map(file).chain([("values.yaml".into(), VALUES.into())]).collect()
}

fn describe(outputs: &Outputs) -> String {
    use base64::Engine as _;
    let text = |all: &BTreeMap<_, String>| base64::prelude::BASE64_STANDARD.decode(&all["n0"]).unwrap();
    outputs.as_ref().map_or("an error".into(), |all| format!("{:?}", String::from_utf8_lossy(&text(all))))
}

/// Helm is slow to start, so it gets many statements at once, and fewer only where they differ.
fn disagreements(statements: &[&String]) -> Vec<String> {
    let files = chart_of(statements);
    let [ours, helms] = [ours(&files, ""), helms(&files, "")];
    match statements {
        _ if ours == helms => Vec::new(),
        [only] => vec![format!("{only}\n  ours: {}\n  Helm: {}", describe(&ours), describe(&helms))],
        _ => statements.chunks(statements.len().div_ceil(4)).flat_map(disagreements).collect(),
    }
}

#[test]
#[ignore = "needs helm"]
fn generated_templates_render_as_in_helm() {
    let statements: Vec<_> = seeds(3000).map(|seed| statement(&mut Rng::with_seed(seed))).collect();
    let (sound, faulty): (Vec<_>, Vec<_>) =
        statements.iter().partition(|it| ours(&chart_of(&[it]), "").is_some());
    assert!(sound.len() > faulty.len());
    let found: Vec<_> = sound.chunks(200).chain(faulty.chunks(1)).flat_map(disagreements).collect();
    assert!(found.is_empty(), "{} of {} differ:\n{}", found.len(), statements.len(), found.join("\n"));
}

/// Few keys, so that the charts' values meet often.
fn values(rng: &mut Rng, depth: u32, subcharts: &[&str]) -> Value {
    let mut table = json!({});
    for key in ["a", "b", "up", "global", "exports", "tags"].iter().chain(subcharts) {
        let is_a_map = !["a", "b", "up"].contains(key) || (*key != "up" && rng.bool());
        table[key] = match rng.u8(..10) {
            0..5 => continue,
            5 if !subcharts.contains(key) => Value::Null,
            _ if is_a_map && depth > 0 => {
                values(rng, depth - 1, if subcharts.contains(key) { &["leaf"] } else { &[] })
            }
            _ if is_a_map => json!({}),
            _ => rng.choice([json!(true), json!(false), json!(1), json!("x"), json!([1, null])]).unwrap(),
        };
    }
    table
}

fn dependency(rng: &mut Rng, name: &str, alias: Option<&str>) -> Value {
    let used = alias.unwrap_or(name);
    let condition = pick(rng, &["", "", "USED.up", "global.up,USED.up", "a.up"]).replace("USED", used);
    // No target lies within another. Helm would then write the second import into the subchart's own values too.
    let imports =
        [json!([]), json!(["a"]), json!([{"child": "a", "parent": "b"}, {"child": "b", "parent": "a.b"}])];
    let tags = [json!([]), json!(["up"]), json!(["up", "a"])];
    json!({"name": name, "version": "1.x", "alias": alias, "condition": condition, "tags": rng.choice(tags), "import-values": rng.choice(imports)})
}

fn family(rng: &mut Rng) -> (Files, String) {
    let shown = "name: {{ .Template.Name }}\nout: {{ toJson .Values | quote }}";
    let top = json!([dependency(rng, "sub", None), dependency(rng, "sub", Some("twin"))]);
    let middle = json!([dependency(rng, "leaf", None)]);
    let members = [
        ("", "app", top, &["sub", "twin"][..]),
        ("charts/sub/", "sub", middle, &["leaf"]),
        ("charts/sub/charts/leaf/", "leaf", Value::Null, &[]),
    ];
    let mut files = Files::new();
    for (folder, name, dependencies, subcharts) in members {
        let metadata =
            json!({"apiVersion": "v2", "name": name, "version": "1.0.0", "dependencies": dependencies});
        files.push((format!("{folder}Chart.yaml"), metadata.to_string()));
        files.push((format!("{folder}values.yaml"), values(rng, 2, subcharts).to_string()));
        files.push((format!("{folder}templates/shown.yaml"), shown.into()));
    }
    (files, values(rng, 3, &["sub", "twin"]).to_string())
}

fn parsed(outputs: Outputs) -> Value {
    let parse = |(name, text): (String, String)| (name, serde_json::from_str::<Value>(&text).unwrap());
    outputs.map_or("an error".into(), |outputs| outputs.into_iter().map(parse).collect())
}

/// Lists the places at which two values differ.
fn compare(path: &str, ours: &Value, helms: &Value, places: &mut Vec<String>) {
    let missing = json!("missing");
    match (ours, helms) {
        (Value::Object(ours), Value::Object(helms)) => {
            for key in ours.keys().chain(helms.keys().filter(|key| !ours.contains_key(*key))) {
                let [ours, helms] = [ours, helms].map(|table| table.get(key).unwrap_or(&missing));
                compare(&format!("{path}.{key}"), ours, helms, places);
            }
        }
        _ if ours != helms => places.push(format!("{path}: ours {ours}, Helm's {helms}")),
        _ => {}
    }
}

#[test]
#[ignore = "needs helm"]
fn generated_values_reach_subcharts_as_in_helm() {
    let mut differing = Vec::new();
    for seed in seeds(300) {
        let (files, given) = family(&mut Rng::with_seed(seed));
        let [ours, helms] = [ours(&files, &given), helms(&files, &given)];
        if ours != helms {
            let mut places = Vec::new();
            compare("", &parsed(ours), &parsed(helms), &mut places);
            differing.push(format!("seed {seed}: {files:?}\n  given: {given}\n  {}", places.join("\n  ")));
        }
    }
    assert!(differing.is_empty(), "{} differ:\n{}", differing.len(), differing.join("\n"));
}
