//! An upgrade writes only what differs, although the server stores some values in another form than they were sent in.

use std::sync::{Arc, Mutex};

use crate::proxy::Proxy;
use crate::user::User;

const OBJECTS: &str = r#"
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  minReadySeconds: 0
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec:
      hostNetwork: false
      priorityClassName: ""
      tolerations: []
      nodeSelector: {role: ""}
      automountServiceAccountToken: false
      volumes: [{name: scratch, emptyDir: {}}]
      containers:
        - name: web
          image: web
          env: [{name: EMPTY, value: ""}]
          resources: {requests: {cpu: 0.01, memory: 2048Ki}}
          volumeMounts: [{name: scratch, mountPath: /scratch, readOnly: false}]
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: blanks}, data: {empty: "", unset: null}}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {name: "{{ .Release.Namespace }}"}
webhooks:
  - name: check.example.org
    rules: [{apiGroups: [none.example.org], apiVersions: [v1], operations: [CREATE], resources: [things]}]
    clientConfig: {service: {namespace: "{{ .Release.Namespace }}", name: web}}
    sideEffects: None
    admissionReviewVersions: [v1]
"#;

#[test]
#[ignore = "needs the test bed"]
fn an_unchanged_upgrade_writes_nothing_and_still_undoes_an_edit() {
    let mut user = User::on_the_bed();
    let writes = Arc::new(Mutex::new(Vec::new()));
    let noted = writes.clone();
    let proxy = Proxy::start(move |request| {
        if !request.starts_with("GET") {
            noted.lock().unwrap().push(request.to_owned());
        }
        None
    });
    user.write("proxied", proxy.kubeconfig());
    user.options[1] = user.path("proxied").display().to_string();
    user.write_chart("app", "app", "1.0.0");
    user.write("app/templates/objects.yaml", OBJECTS);
    user.ok("install ./app --instance it --create-namespace");
    let writes_of_an_upgrade = || {
        writes.lock().unwrap().clear();
        user.ok("plan trigger it --name upgrade");
        writes.lock().unwrap().clone()
    };
    assert_eq!(writes_of_an_upgrade(), [""; 0]);

    // Unlike `hostNetwork`, this field means true when it is missing.
    let field = "automountServiceAccountToken";
    user.kubectl(&format!(
        r#"patch deployment web -p {{"spec":{{"template":{{"spec":{{"{field}":null}}}}}}}}"#
    ));
    assert!(!writes_of_an_upgrade().is_empty());
    assert_eq!(
        user.kubectl(&format!("get deployment web -o jsonpath={{.spec.template.spec.{field}}}")),
        "false"
    );
    assert_eq!(writes_of_an_upgrade(), [""; 0]);

    user.kubectl(r#"patch deployment web -p {"spec":{"template":{"spec":{"nodeSelector":null}}}}"#);
    for edit in [r#"{"empty":null}"#, r#"{"unset":"edited"}"#] {
        user.kubectl(&format!(r#"patch configmap blanks -p {{"data":{edit}}}"#));
        writes_of_an_upgrade();
        assert_eq!(user.kubectl("get configmap blanks -o jsonpath={.data}"), r#"{"empty":"","unset":""}"#);
    }
    assert_eq!(user.kubectl("get deployment web -o jsonpath={..nodeSelector}"), r#"{"role":""}"#);
    assert_eq!(writes_of_an_upgrade(), [""; 0]);
    user.ok("uninstall it");
}
