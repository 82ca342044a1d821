//! Reads what Helm has stored of one revision of a release.

use std::collections::BTreeMap;
use std::io::Read;

use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;
use serde_json::Value;

use super::values::Table;
use super::{Release, manifests};
use crate::memory::{self, Budget};
use crate::names::{items, text, unpack_lists};
use crate::time::Time;
use crate::yaml;

/// The type of the Secrets in which Helm keeps them.
pub const SECRET_TYPE: &str = "helm.sh/release.v1";
const MAX_BYTES: u64 = 32 << 20;
const MAX_PARSED_MEBIBYTES: usize = 128;

pub struct Record {
    pub revision: u64,
    /// Such as `deployed` or `pending-upgrade`.
    pub status: String,
    pub chart_name: String,
    pub chart_version: String,
    deployed_at: Option<Time>,
    /// The templates of the top chart, by path. Helm stores none of a subchart.
    pub(super) templates: BTreeMap<String, Vec<u8>>,
    /// The values that the user gave.
    pub values: Table,
    pub objects: Vec<Value>,
    pub hooks: Vec<Value>,
}

impl Record {
    /// The error quotes nothing of the Secret.
    pub fn read(secret: &Value) -> Result<Self, String> {
        let decode = |text: &[u8]| BASE64_STANDARD.decode(text).map_err(|_| "it is not base64");
        let mut bytes = decode(&decode(text(secret, "/data/release").as_bytes())?)?;
        if bytes.starts_with(&[0x1f, 0x8b]) {
            let packed = std::mem::take(&mut bytes);
            let read = flate2::read::GzDecoder::new(&packed[..]).take(MAX_BYTES + 1).read_to_end(&mut bytes);
            if read.map_err(|_| "it is not gzip")? as u64 > MAX_BYTES {
                return Err(format!("it unpacks to more than {} MiB", MAX_BYTES >> 20));
            }
        }
        let json = str::from_utf8(&bytes).map_err(|_| "it is not JSON")?;
        let budget = Budget::of_mebibytes(MAX_PARSED_MEBIBYTES);
        let too_large = || format!("it is too large: over {MAX_PARSED_MEBIBYTES} MiB once it is parsed");
        if !budget.spend(memory::of_json_text(json)) {
            return Err(too_large());
        }
        let mut release: Value = serde_json::from_str(json).map_err(|_| "it is not JSON")?;
        let mut values = release.get_mut("config").map(Value::take).unwrap_or_default();
        yaml::make_numbers_floats(&mut values);

        let objects_in = |manifest: &str| {
            let documents = manifests::documents(manifest, &budget).map_err(|_| {
                if budget.is_overspent() { too_large() } else { "its manifest is not YAML".into() }
            })?;
            Ok::<_, String>(Vec::from_iter(
                documents.into_iter().flat_map(|(document, _)| unpack_lists(document)),
            ))
        };
        let mut hooks = Vec::new();
        for hook in items(&release, "/hooks") {
            hooks.extend(objects_in(text(hook, "/manifest"))?);
        }
        let template = |file: &Value| {
            Some((text(file, "/name").to_owned(), decode(text(file, "/data").as_bytes()).ok()?))
        };
        let deployed_at = text(&release, "/info/last_deployed").parse::<jiff::Timestamp>().ok();
        Ok(Self {
            revision: release["version"].as_u64().ok_or("it has no revision")?,
            status: text(&release, "/info/status").to_owned(),
            chart_name: text(&release, "/chart/metadata/name").to_owned(),
            chart_version: text(&release, "/chart/metadata/version").to_owned(),
            deployed_at: deployed_at.and_then(|time| time.as_millisecond().try_into().ok()).map(Time),
            values: if let Value::Object(values) = values { values } else { Table::new() },
            objects: objects_in(text(&release, "/manifest"))?,
            hooks,
            templates: items(&release, "/chart/templates").iter().filter_map(template).collect(),
        })
    }

    /// Whether the release was made from a chart of this version.
    ///
    /// Flux writes build metadata of its own into a chart's version, most often twelve digits of a digest, as in
    /// `1.0.0+0123456789ab`. Apart from that, two builds of one version are different charts.
    pub fn is_of_version(&self, version: &str) -> bool {
        let (recorded, recorded_build) =
            self.chart_version.split_once('+').unwrap_or((&self.chart_version, ""));
        let (given, given_build) = version.split_once('+').unwrap_or((version, ""));
        let first_part = recorded_build.split('.').next().unwrap_or_default();
        let is_a_digest = first_part.len() == 12 && first_part.bytes().all(|byte| byte.is_ascii_hexdigit());
        recorded == given && (recorded_build == given_build || given_build.is_empty() || is_a_digest)
    }

    /// The release as Helm rendered it, as far as the record tells.
    pub fn release(&self, now: Time) -> Release {
        let time = self.deployed_at.unwrap_or(now);
        Release { revision: self.revision, is_install: self.revision == 1, time, ..Release::default() }
    }
}
