//! The package that `package new` makes.

use super::images::NGINX;
use super::tenant::Tenant;
use crate::user::eventually;

#[test]
#[ignore = "needs the real node"]
fn a_new_greeting_restarts_the_scaffolds_pod_and_keeps_its_password() {
    let user = Tenant::new();
    let pods = || user.kubectl("get pods -o name");
    user.ok("package new shop");
    user.completes(&format!("install ./shop --instance shop -p IMAGE={}", *NGINX));
    let first_pod = pods();
    user.comes_to_print(first_pod.trim(), "wget -qO- shop", "Hello");
    let password = user.exec(first_pod.trim(), "echo -n $PASSWORD");
    assert_eq!(password.len(), 24);

    user.completes("update --instance shop -p GREETING=Welcome");
    eventually(|| pods().contains(&first_pod), false);
    user.comes_to_print("deployment/shop", "wget -qO- shop", "Welcome");
    assert_eq!(user.exec("deployment/shop", "echo -n $PASSWORD"), password);

    user.completes("uninstall --instance shop");
    user.comes_to_have_no_workloads();
}
