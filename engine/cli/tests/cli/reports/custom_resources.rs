//! Custom resources, and CRDs that change.

use serde_json::json;

use super::{ANYTHING, definition, the_widget, widget};
use crate::subject::{AFTER, Subject, says};

/// fluxcd/kustomize-controller 387
#[test]
#[ignore = "needs the test bed"]
fn the_next_step_waits_for_a_controller_that_is_late() {
    let it = Subject::on_the_bed();
    let steps = [&*definition(&[("v1", ANYTHING)], true), &widget("v1", "{size: 1}"), AFTER];
    let running = it.start_deploying(&steps, "--timeout 3m").until("it has no status yet");
    let report = |ready: &str, generation: u32| {
        let conditions = json!([{"type": "Ready", "status": ready, "observedGeneration": generation}]);
        let status = json!({"status": {"conditions": conditions}});
        it.kubectl(&format!("patch {} --subresource=status --type=merge -p {status}", the_widget(&it)));
    };
    report("False", 1);
    let running = running.until("it is not ready");
    assert!(!it.has("configmap/after"));
    report("True", 1);
    running.exits(0);

    let steps = [&*definition(&[("v1", ANYTHING)], true), &widget("v1", "{size: 2}")];
    let running = it.start_deploying(&steps, "--timeout 3m").until("has not seen this change");
    report("True", 2);
    running.exits(0);
}

#[test]
#[ignore = "needs the test bed"]
fn a_resource_that_no_controller_looks_after_passes_with_a_warning() {
    let it = Subject::on_the_bed();
    let ran = it.deploys(&[&definition(&[("v1", ANYTHING)], true), &widget("v1", "{size: 1}")]);
    says(&ran.err, &["no controller gave it a status within 10 s"]);
}

/// ceph/ceph-csi-operator 490
#[test]
#[ignore = "needs the test bed"]
fn a_null_or_an_emptied_map_is_taken_as_kubectl_takes_it() {
    let it = Subject::on_the_bed();
    let limits = "{type: object, properties: {cpu: {type: string} } }";
    let kind = definition(
        &[("v1", &format!("{{type: object, properties: {{limits: {limits}, values: {ANYTHING} }} }}"))],
        false,
    );
    let spec = || it.field(&the_widget(&it), "/spec");
    it.deploys(&[&kind, &widget("v1", "{limits: null, values: {probe: null} }")]);
    assert_eq!(spec(), json!({"values": {"probe": null}}));
    it.deploys(&[&kind, &widget("v1", "{limits: {cpu: one} }")]);
    it.deploys(&[&kind, &widget("v1", "{limits: {} }")]);
    assert_eq!(spec(), json!({"limits": {}}));
}

/// fluxcd/flux2 5715
#[test]
#[ignore = "needs the test bed"]
fn a_resource_moves_to_a_version_that_has_a_new_default() {
    let it = Subject::on_the_bed();
    let old = "{type: object, properties: {size: {type: integer}, note: {type: string} } }";
    let new = old.replace("properties: {", "properties: {policy: {type: string, default: deny}, ");
    let kind = definition(&[("v1beta1", old), ("v1", &new)], false);
    it.deploys(&[&kind, &widget("v1beta1", "{size: 1, note: a}")]);
    it.deploys(&[&kind, &widget("v1", "{size: 2}")]);
    assert_eq!(it.field(&the_widget(&it), "/spec"), json!({"size": 2, "policy": "deny"}));
}

/// argoproj/argo-cd 20458. It is a race, which a large schema makes likely.
#[test]
#[ignore = "needs the test bed"]
fn a_field_or_a_value_that_is_new_in_the_definition_can_be_used_at_once() {
    let it = Subject::on_the_bed();
    let filler: String = (0..1500).map(|number| format!("other{number}: {{type: string}}, ")).collect();
    for round in 0..8 {
        let choices: Vec<_> = (0..=round).map(|number| format!("c{number}")).collect();
        let fields = format!(
            "{filler} f{round}: {{type: string}}, choice: {{type: string, enum: [{}]}}",
            choices.join(", ")
        );
        let kind = definition(&[("v1", &format!("{{type: object, properties: {{ {fields} }} }}"))], false);
        let spec = if round % 2 == 0 {
            json!({format!("f{round}"): "set"})
        } else {
            json!({"choice": choices[round]})
        };
        it.deploys(&[&format!("{kind}\n---\n{}", widget("v1", &spec.to_string()))]);
        assert_eq!(it.field(&the_widget(&it), "/spec"), spec);
    }
}

#[test]
#[ignore = "needs the test bed"]
fn a_definition_whose_name_conflicts_fails_until_it_is_renamed() {
    let it = Subject::on_the_bed();
    let widgets = definition(&[("v1", ANYTHING)], false);
    let gadgets = widgets.replace("widgets", "gadgets");
    says(&it.fails_to_deploy(&[&widgets, &gadgets, AFTER]), &["its names conflict", "is already in use"]);
    assert!(!it.has("configmap/after"));
    it.deploys(&[
        &widgets,
        &gadgets.replace("kind: Widget", "kind: Gadget, singular: gadget, listKind: GadgetList"),
        AFTER,
    ]);
}

#[test]
#[ignore = "needs the test bed"]
fn a_field_changes_its_type_together_with_its_definition() {
    let it = Subject::on_the_bed();
    let deploys = |kind: &str, spec: &str| {
        let fields = format!("size: {{type: {kind} }}, old: {{type: string}}, theirs: {{type: string}}");
        let schema = format!("{{type: object, properties: {{ {fields} }} }}");
        it.deploys(&[&definition(&[("v1", &schema)], false), &widget("v1", spec)]);
    };
    deploys("string", "{size: large, old: a}");
    it.patch(&the_widget(&it), json!({"spec": {"theirs": "b"}}));
    deploys("integer", "{size: 3, old: a}");
    deploys("boolean", "{size: true, old: a}");
    deploys("boolean", "{size: true}");
    deploys("boolean", "{size: false}");
    assert_eq!(it.field(&the_widget(&it), "/spec"), json!({"size": false, "theirs": "b"}));
}

#[test]
#[ignore = "needs the test bed"]
fn a_dry_run_foresees_a_version_that_the_same_plan_defines() {
    let it = Subject::on_the_bed();
    it.deploys(&[&definition(&[("v1", ANYTHING)], false), &widget("v1", "{}")]);
    let steps = [&*definition(&[("v1", ANYTHING), ("v2", ANYTHING)], false), &widget("v2", "{}")];
    it.start_deploying(&steps, "--dry-run").exits(0);
}

#[test]
#[ignore = "needs the test bed"]
fn a_phase_from_before_the_change_is_not_believed_at_once() {
    let it = Subject::on_the_bed();
    let kind = definition(&[("v1", ANYTHING)], true);
    let report = |phase: &str| {
        let status = json!({"status": {"phase": phase}});
        it.kubectl(&format!("patch {} --subresource=status --type=merge -p {status}", the_widget(&it)));
    };
    let running =
        it.start_deploying(&[&kind, &widget("v1", "{size: 1}")], "--timeout 3m").until("no status yet");
    report("Running");
    running.exits(0);
    let ran = it.deploys(&[&kind, &widget("v1", "{size: 2}")]);
    says(&ran.err, &["its status may be from before this change"]);
}
