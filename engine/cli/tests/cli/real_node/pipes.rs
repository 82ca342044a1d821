//! Pipes that read files from a real container, on a node that reaches no registry.

use std::collections::BTreeSet;

use super::images::SHELL;
use super::root_folder::RootFolder;
use super::tenant::Tenant;
use crate::user::eventually;

const OPERATOR: &str = "
name: piper
operatorVersion: 1.0.0
tasks:
  - name: generate
    kind: Pipe
    spec:
      pod: generator.yaml
      pipe:
        - {file: /out/numbers, kind: ConfigMap, key: numbers}
        - {file: /out/bytes, kind: Secret, key: bytes}
        - {envFile: /out/settings, kind: Secret, key: settings}
  - {name: consume, kind: Apply, spec: {resources: [consumer.yaml]}}
plans:
  deploy:
    phases: [{name: main, steps: [{name: generate, tasks: [generate]}, {name: consume, tasks: [consume]}]}]
";

const PARAMS: &str = "parameters: [{name: IMAGE}]";

/// The numbers are too many for one frame of an exec stream, and the bytes are not UTF-8.
const GENERATOR: &str = r#"
apiVersion: v1
kind: Pod
spec:
  volumes: [{name: out, emptyDir: {}}]
  initContainers:
    - name: generate
      image: {{ .Params.IMAGE }}
      volumeMounts: [{name: out, mountPath: /out}]
      command:
        - sh
        - -c
        - |
          seq 50000 >/out/numbers
          printf '\000\377\r\n' >/out/bytes
          echo "ANSWER=$(expr 6 \* 7)" >/out/settings
"#;

const CONSUMER: &str = r#"
apiVersion: batch/v1
kind: Job
metadata: {name: consumer}
spec:
  template:
    spec:
      restartPolicy: Never
      volumes: [{name: bytes, secret: {secretName: "{{ .Pipes.bytes }}"}}]
      containers:
        - name: consume
          image: {{ .Params.IMAGE }}
          command: [sh, -c, "echo $ANSWER; xxd -p /in/bytes"]
          envFrom: [{secretRef: {name: "{{ .Pipes.settings }}"}}]
          volumeMounts: [{name: bytes, mountPath: /in}]
"#;

/// What the kubelet has said about the images of the Pipe's pod.
fn image_events(user: &Tenant) -> BTreeSet<String> {
    user.list("events")
        .iter()
        .filter(|event| event["involvedObject"]["name"].as_str().unwrap().ends_with(".pipepod"))
        .filter(|event| event["reason"] == "Pulling" || event["reason"] == "Pulled")
        .map(|event| event["message"].as_str().unwrap().to_owned())
        .collect()
}

#[test]
#[ignore = "needs the real node"]
fn a_pipe_keeps_its_files_exactly_with_a_preloaded_image_that_has_no_tag() {
    let user = Tenant::new();
    user.write("piper/operator.yaml", OPERATOR);
    user.write("piper/params.yaml", PARAMS);
    user.write("piper/templates/generator.yaml", GENERATOR);
    user.write("piper/templates/consumer.yaml", CONSUMER);
    // Kubernetes pulls an image without a tag every time, unless the pod says otherwise.
    let waiter = RootFolder::with_busybox().load("localhost/waiter", &[]);

    user.completes(&format!("install ./piper --instance p -p IMAGE={} --pipe-image {waiter}", *SHELL));

    assert_eq!(user.kubectl("logs job/consumer"), "42\n00ff0d0a\n");
    let kept =
        user.kubectl("get configmap p.deploy.main.generate.generate.numbers -o jsonpath={.data.numbers}");
    let numbers: String = (1..=50000).map(|number| format!("{number}\n")).collect();
    assert!(kept == numbers, "{} bytes were kept, of {}", kept.len(), numbers.len());

    let not_pulled =
        [&*SHELL, &waiter].map(|image| format!("Container image {image:?} already present on machine"));
    eventually(|| image_events(&user), BTreeSet::from(not_pulled));
    eventually(|| user.kubectl("get pods -o name").contains("pipepod"), false);
}
