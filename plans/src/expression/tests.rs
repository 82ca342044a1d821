use serde_json::json;

use super::*;

fn parse(source: &str) -> Result<Expression, String> {
    Expression::parse(source, Site { file: "operator.yaml".into(), line: 1 })
}

fn evaluate(source: &str) -> Result<Value, Fault> {
    let variables = json!({
        "params": {"COUNT": 10, "NAMES": {"b": 1, "c": 2, "a": 3}},
        "outputs": {"my-task": {"id": "7"}},
        "previous": null,
        "self": {"status": {"conditions": []}},
        "stdout": " hunter2\n",
    });
    parse(source).unwrap().evaluate(|name| variables[name].clone())
}

#[test]
fn expressions_have_the_values_that_cel_gives_them() {
    for (source, expected) in [
        ("params.COUNT > 9", json!(true)),
        ("params.COUNT - 11", json!(-1)),
        ("stdout.trim().upperAscii()", json!("HUNTER2")),
        ("lists.range(3).map(n, 'pod-' + string(n)).join(',')", json!("pod-0,pod-1,pod-2")),
        ("'a.b.c'.replace('.', '/', 1)", json!("a/b.c")),
        ("stdout.matches('^ h.*2\\\\s$')", json!(true)),
        ("{'n': int(outputs['my-task'].id)}", json!({"n": 7})),
        ("[3, 1, 2].filter(n, n > 1).sort()", json!([2, 3])),
        ("type(stdout) == string", json!(true)),
        ("self.?status.phase.orValue('none')", json!("none")),
        ("size(lists.range(10000).map(n, {'name': string(n)}))", json!(10000)),
    ] {
        assert_eq!(evaluate(source), Ok(expected), "{source}");
    }
}

#[test]
fn a_loop_over_a_map_takes_its_keys_in_order() {
    assert_eq!(evaluate("params.NAMES.map(key, key)"), Ok(json!(["a", "b", "c"])));
}

#[test]
fn has_is_false_wherever_the_path_breaks_off() {
    for source in ["has(outputs.other.id)", "has(outputs['no-task'].id)", "has(previous.params.A)"] {
        assert_eq!(evaluate(source), Ok(json!(false)), "{source}");
    }
    assert_eq!(evaluate("has(outputs['my-task'].id)"), Ok(json!(true)));
}

#[test]
fn what_is_missing_is_told_from_other_faults() {
    for source in
        ["self.status.phase == 'Up'", "self.status.conditions[0].type == 'x'", "previous.appVersion"]
    {
        assert!(evaluate(source).unwrap_err().is_absence, "{source}: {:?}", evaluate(source));
    }
    assert!(!evaluate("params.COUNT > '9'").unwrap_err().is_absence);
}

#[test]
fn no_fault_quotes_a_value() {
    for source in
        ["int(stdout)", "stdout > 1", "stdout + 1", "params.NAMES[stdout]", "''.matches(stdout + '(')"]
    {
        let fault = evaluate(source).unwrap_err();
        assert!(!fault.message.contains("hunter2"), "{source}: {fault}");
    }
}

#[test]
fn runaway_expressions_are_stopped() {
    let doubled = |step: &str| format!("['0123456789']{}", format!(".map(x, {step})").repeat(40));
    for (source, expected) in [
        ("lists.range(1000).all(a, lists.range(1000).all(b, true))".to_owned(), "turns"),
        (doubled("x + x"), "MiB"),
        (doubled("[x, x]"), "MiB"),
        (doubled("x.replace('', x)"), "MiB"),
        (doubled("x.split('').join(x)"), "MiB"),
        (format!("size({}) > 0 || true", doubled("x + x")), "MiB"),
        ("lists.range(999).all(n, !''.matches('a' + string(n)))".to_owned(), "MiB"),
        ("lists.range(100000000)".to_owned(), "range"),
    ] {
        let fault = evaluate(&source).unwrap_err();
        assert!(fault.message.contains(expected), "{source}: {fault}");
    }
}

#[test]
fn what_cannot_work_is_refused_when_it_is_parsed() {
    for (source, expected) in [
        ("1 +".to_owned(), "does not parse"),
        ("stdout.trimm()".to_owned(), "did you mean \"trim\""),
        ("instance.nme".to_owned(), "instance has no field"),
        (format!("{}1{}", "(".repeat(2000), ")".repeat(2000)), "does not parse"),
        ("1 + ".repeat(2000), "4096 bytes"),
    ] {
        let error = parse(&source).unwrap_err();
        assert!(error.contains(expected), "{source}: {error}");
    }
}

#[test]
fn the_names_that_an_expression_reads_are_known() {
    let source = "has(outputs.a.id) && params.LIST.exists(x, x == item + outputs['b-c'].key)";
    let expression = parse(source).unwrap();
    assert_eq!(Vec::from_iter(&expression.names), ["item", "outputs", "params"]);
    assert_eq!(Vec::from_iter(&expression.params), ["LIST"]);
    assert!(expression.reads.guards("a") && !expression.reads.guards("b-c"));
    assert!(expression.reads.may_read("b-c", "key") && !expression.reads.may_read("a", "id"));
}
