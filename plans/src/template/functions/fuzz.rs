//! Calls every function with seeded, awkward arguments. None may panic. `CASES` says how many calls each gets.

use std::panic::catch_unwind;

use fastrand::Rng;

use crate::template::dialect::Dialect;
use crate::template::{Answers, Seed, TemplateSet, Value};
use crate::time::Time;

const NUMBERS: [&str; 10] =
    ["0", "1", "-1", "3", "1.5", "1e300", "65", "9223372036854775807", "-9223372036854775808", "(int64 2)"];

const TEXTS: [&str; 16] = [
    r#""""#,
    r#""a""#,
    r#""é€😀 b_c""#,
    r#""\xff\xe2\x82""#,
    r#""a\n\n b\n""#,
    r#""%[3]*.*v%#08.99x%!""#,
    r#""(a|)*\\b$""#,
    r#""${1}$9$""#,
    r#""1.2.3-rc.0+b""#,
    r#""-99999999999999999999h""#,
    r#""2006-01-02 _2 .000 Z07:00""#,
    r#""http://u:p@[::1]:1/%zz?#""#,
    r#""{a: &a [*a], \"b\": 1e999}""#,
    r#""../a/.""#,
    r#""AAAAAAAAAAAAAAAAAAAAAA==""#,
    r#""1e-400""#,
];

const OTHERS: [&str; 10] = [
    "nil",
    "true",
    "(list)",
    r#"(list 1 "a" nil (list 2))"#,
    r#"(splitList "," "a,,b")"#,
    "(dict)",
    r#"(dict "a" (dict "a" nil) "" 1.5)"#,
    "$cycle",
    "now",
    r#"(semver "1.2.3")"#,
];

const PRINTERS: [&str; 6] = ["print", "toYaml", "toJson", "toToml", "deepCopy", r#"printf "%#v""#];

fn renders(source: &str) -> bool {
    let mut set = TemplateSet::default();
    if set.add("a", source).is_err() {
        return false;
    }
    let seed = Seed::new("seed".into(), Time(0));
    set.render(&seed, Time(0), &Answers::new(), |rendering| rendering.file("a", Value::Nil).is_ok()).0
}

fn call(dice: &mut Rng, function: &str) -> String {
    let mut call = function.to_owned();
    for _ in 0..dice.u8(..6) {
        let of_one_type = dice.choice([&NUMBERS[..], &TEXTS, &TEXTS, &OTHERS]).unwrap();
        call += " ";
        call += dice.choice(of_one_type).unwrap();
    }
    let printer = dice.choice(PRINTERS).unwrap();
    format!(r#"{{{{ $cycle := dict }}}}{{{{ $_ := set $cycle "a" $cycle }}}}{{{{ {call} | {printer} }}}}"#)
}

#[test]
fn no_function_panics() {
    let cases = std::env::var("CASES").map_or(20, |cases| cases.parse().unwrap());
    let mut dice = Rng::with_seed(0);
    let mut panics = Vec::new();
    let mut rendered = 0;
    for function in super::names(Dialect::Helm) {
        let is_slow = function.starts_with("gen") || ["bcrypt", "htpasswd"].contains(&function);
        for _ in 0..if is_slow { cases / 20 } else { cases } {
            let source = call(&mut dice, function);
            match catch_unwind(|| renders(&source)) {
                Ok(has_rendered) => rendered += usize::from(has_rendered),
                Err(_) => {
                    panics.push(source);
                    break;
                }
            }
        }
    }
    assert!(panics.is_empty(), "these panic:\n{}", panics.join("\n"));
    assert!(rendered > cases);
}
