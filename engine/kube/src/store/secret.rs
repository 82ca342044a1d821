//! One owner's records as a Secret: gzipped JSON under the key `records`.

use std::collections::BTreeMap;
use std::io::{Read, Write};

use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;
use flate2::Compression;
use phaseline::store::{Commit, StoreError, Table};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::lease::Seat;

pub const STORE_LABEL: &str = "phaseline.dev/store";
pub const WRITER: &str = "phaseline.dev/writer";
const FORMAT: u32 = 1;
/// A Secret holds 1 MiB.
const MAX_BYTES: usize = 1_000_000;
const MAX_UNPACKED: u64 = 64 << 20;

pub type Records = BTreeMap<(Table, String), Vec<u8>>;

#[derive(Serialize, Deserialize)]
struct Content {
    owner: String,
    /// Table, item and value.
    records: Vec<(String, String, Bytes)>,
}

#[derive(Serialize, Deserialize)]
#[serde(untagged)]
enum Bytes {
    Text(String),
    Other(Vec<u8>),
}

pub fn name(store: &str, owner: &str) -> String {
    format!("{store}-{}", &hex::encode(Sha256::digest(owner))[..32])
}

/// With no records, it only holds the place for a conditional write.
pub fn encode(seat: &Seat, owner: &str, records: Records) -> Result<Value, StoreError> {
    let bytes =
        |value| String::from_utf8(value).map_or_else(|error| Bytes::Other(error.into_bytes()), Bytes::Text);
    let records =
        records.into_iter().map(|((table, item), value)| (table.name().into(), item, bytes(value))).collect();
    let pack = || -> std::io::Result<_> {
        let (text, mut zip) = (
            serde_json::to_vec(&Content { owner: owner.into(), records })?,
            flate2::write::GzEncoder::new(Vec::new(), Compression::fast()),
        );
        zip.write_all(&text)?;
        Ok((text.len() as u64, zip.finish()?))
    };
    let (unpacked, packed) = pack().map_err(|error| StoreError::Unavailable(error.to_string()))?;
    if packed.len() > MAX_BYTES || unpacked > MAX_UNPACKED {
        let what = if owner.contains('/') { format!("instance {owner}") } else { "the package".into() };
        return Err(StoreError::TooLarge(format!(
            "{what} is too large for the cluster store: {} bytes compressed, where {MAX_BYTES} are allowed, and 64 MiB before compression",
            packed.len()
        )));
    }
    Ok(json!({
        "type": "phaseline.dev/state",
        "metadata": {"name": name(&seat.name, owner), "labels": {STORE_LABEL: seat.name}, "annotations": {WRITER: seat.identity, "phaseline.dev/owner": owner}},
        "data": {"format": BASE64_STANDARD.encode(FORMAT.to_string()), "records": BASE64_STANDARD.encode(packed)},
    }))
}

pub fn decode(secret: &Value) -> Result<Commit, StoreError> {
    let damaged = || StoreError::Damaged(format!("the Secret {} cannot be read", secret["metadata"]["name"]));
    let field = |key: &str| BASE64_STANDARD.decode(secret["data"][key].as_str()?).ok();
    match field("format").and_then(|text| serde_json::from_slice(&text).ok()).ok_or_else(damaged)? {
        FORMAT => {}
        other => return Err(StoreError::NewerFormat(other)),
    }
    let (packed, mut text) = (field("records").ok_or_else(damaged)?, Vec::new());
    flate2::read::GzDecoder::new(&packed[..])
        .take(MAX_UNPACKED)
        .read_to_end(&mut text)
        .map_err(|_| damaged())?;
    let Content { owner, records } = serde_json::from_slice(&text).map_err(|_| damaged())?;
    let mut commit = Commit::new(owner);
    for (table, item, value) in records {
        let value = match value {
            Bytes::Text(text) => text.into_bytes(),
            Bytes::Other(bytes) => bytes,
        };
        commit.write(Table::named(&table).ok_or_else(damaged)?, item, Some(value));
    }
    Ok(commit)
}
