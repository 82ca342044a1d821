//! What a chart's plan waits for.

use crate::subject::{Subject, says};

#[test]
#[ignore = "needs the test bed"]
fn a_load_balancer_is_awaited_only_if_a_controller_has_taken_it_up() {
    let it = Subject::on_the_bed();
    it.write_chart("app", "app", "1.0.0");
    let service = "{apiVersion: v1, kind: Service, metadata: {name: web}, spec: {type: LoadBalancer, ports: [{port: 80}]} }";
    it.write("app/templates/service.yaml", service);
    says(
        &it.exits(0, "install ./app --instance it --timeout 1m").err,
        &["no controller has begun to make one"],
    );

    it.patch("service/web", serde_json::json!({"metadata": {"finalizers": ["example.com/balancer"]}}));
    let ran = it.start("plan trigger it --name upgrade --timeout 2s").ends();
    it.patch("service/web", serde_json::json!({"metadata": {"finalizers": null}}));
    assert_ne!(ran.status, 0);
    says(&ran.err, &["its load balancer has no address"]);
}
