//! The shape of a fleet file.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde_json::Value;

use super::Text;

/// The instances that `phaseline apply` keeps in a cluster.
#[derive(JsonSchema)]
#[schemars(title = "A Phaseline fleet", rename_all = "camelCase", deny_unknown_fields)]
#[schemars(extend("patternProperties" = {"^x-": {"description": "A place for YAML anchors."}}))]
pub(super) struct Fleet {
    #[schemars(extend("const" = "phaseline.dev/v1"))]
    api_version: String,
    #[schemars(extend("const" = "Fleet"))]
    kind: String,
    /// Its instances remember it, which is how --prune finds them. No other fleet in the store may have it.
    name: Text,
    /// The namespace of the instances that name none. By default it is the command's.
    namespace: Option<Text>,
    /// How many instances may be changing at once. The default is 8.
    #[schemars(range(min = 1))]
    max_parallel: Option<usize>,
    instances: Vec<Instance>,
    /// What differs in each environment that --env can choose.
    environments: Option<BTreeMap<String, Option<Environment>>>,
}

#[derive(JsonSchema)]
#[schemars(deny_unknown_fields)]
struct Instance {
    name: Text,
    /// It is created if it is missing.
    namespace: Option<Text>,
    /// A path from this file, a URL, oci://HOST/PATH/NAME, or a name in the catalogs.
    package: String,
    #[schemars(flatten)]
    keys: Keys,
}

#[derive(JsonSchema)]
#[schemars(deny_unknown_fields)]
struct Environment {
    /// The context of the kubeconfig to apply it in.
    context: Option<Text>,
    /// By NAMESPACE/NAME.
    instances: Option<BTreeMap<String, Option<Override>>>,
}

#[derive(JsonSchema)]
#[schemars(deny_unknown_fields)]
struct Override {
    package: Option<String>,
    #[schemars(flatten)]
    keys: Keys,
}

#[derive(JsonSchema)]
#[schemars(rename_all = "camelCase")]
struct Keys {
    /// With false, the instance counts as not listed.
    enabled: Option<bool>,
    /// The instances, as NAMESPACE/NAME, that must have converged before this one starts.
    needs: Option<Vec<Text>>,
    /// Files of values, by their paths from this file. A later one wins.
    value_files: Option<Vec<String>>,
    /// A package's parameters, or a chart's values. They win over the files.
    values: Option<BTreeMap<String, Value>>,
    /// Values that come from Secrets of the instance's namespace. A chart's is named by its path, such as auth.password.
    values_from: Option<BTreeMap<String, Option<SecretKey>>>,
    /// Where to look for packages by name: folders, the URLs of chart repositories, or oci://HOST/PATH.
    catalogs: Option<Vec<String>>,
    /// The versions to accept, such as ^1.2. A bare 1.2.3 is exact.
    version: Option<Text>,
    /// The versions of the application to accept.
    app_version: Option<Text>,
    /// The channel whose versions to accept.
    channel: Option<Text>,
    /// The largest step that a check for upgrades takes without asking.
    auto_upgrade: Option<AutoUpgrade>,
    /// What the instance does when a change fails.
    on_failure: Option<OnFailure>,
    /// When plans run by themselves, by plan: five-field cron, or an interval such as "@every 5m".
    schedules: Option<BTreeMap<String, Option<String>>>,
    /// When automatic upgrades and disruptive plans may start, each as CRON=DURATION.
    windows: Option<Vec<String>>,
    /// The time zone of the schedules and windows, such as Europe/Berlin. The default is UTC.
    time_zone: Option<String>,
    /// What is done when somebody else edits or deletes one of its objects.
    drift: Option<Drift>,
    /// Take over a Helm release of this name, or an instance that the store does not know.
    adopt: Option<bool>,
    /// Allow a lower version than the installed one.
    allow_downgrade: Option<bool>,
    /// Take over objects that are not the instance's, and the instance itself from another fleet.
    take_ownership: Option<bool>,
}

#[derive(JsonSchema)]
#[schemars(deny_unknown_fields)]
struct SecretKey {
    secret: Text,
    key: Text,
}

#[derive(JsonSchema)]
#[schemars(rename_all = "lowercase")]
enum AutoUpgrade {
    Never,
    Patch,
    Minor,
    Major,
}

#[derive(JsonSchema)]
#[schemars(rename_all = "lowercase")]
enum OnFailure {
    Hold,
    Rollback,
}

#[derive(JsonSchema)]
#[schemars(rename_all = "lowercase")]
enum Drift {
    Ignore,
    Report,
    Repair,
}
