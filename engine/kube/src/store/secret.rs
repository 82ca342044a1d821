//! The two types of Secret. Each has its format's number under the key `format`.
//!
//! - An *owner's Secret* has gzipped JSON under `records`: the owner's inline records, and the names of
//!   the parts of its detached ones.
//! - A *part* has, under `part`, one detached record in gzip, or a piece of that if it is too large.
//!
//! Format 1 has no parts, and is otherwise the same.

use std::collections::BTreeMap;
use std::io::{Read, Write};

use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;
use flate2::Compression;
use flate2::read::GzDecoder;
use flate2::write::GzEncoder;
use phaseline::store::{StoreError, Table};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::lease::Seat;

pub const STORE_LABEL: &str = "phaseline.dev/store";
pub const WRITER: &str = "phaseline.dev/writer";
/// The annotation by which a process that is always overtaken asks the others for a turn. Its value names that process.
pub const WAITING: &str = "phaseline.dev/waiting";
const OWNER: &str = "phaseline.dev/owner";
const OWNER_TYPE: &str = "phaseline.dev/state";
const PART_TYPE: &str = "phaseline.dev/part";
const FORMAT: u32 = 2;
/// A Secret holds 1 MiB.
const MAX_BYTES: usize = 1_000_000;
const MAX_UNPACKED: usize = 64 << 20;

/// A record's table and item.
pub type Key = (Table, String);
pub type Records = BTreeMap<Key, Vec<u8>>;
/// For each detached record, the names of its parts, in order.
pub type Detached = BTreeMap<Key, Vec<String>>;

/// What an owner's Secret says.
#[derive(Default)]
pub struct Content {
    pub owner: String,
    pub inline: Records,
    pub detached: Detached,
}

impl Content {
    /// A Secret without records only holds the place for a conditional write.
    pub fn empty(owner: &str) -> Self {
        Self { owner: owner.into(), ..Self::default() }
    }

    pub fn is_empty(&self) -> bool {
        self.inline.is_empty() && self.detached.is_empty()
    }
}

#[derive(Serialize, Deserialize)]
struct StoredContent {
    owner: String,
    /// Table, item and value.
    records: Vec<(String, String, Bytes)>,
    /// Table, item and the names of the parts.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    detached: Vec<(String, String, Vec<String>)>,
}

#[derive(Serialize, Deserialize)]
#[serde(untagged)]
enum Bytes {
    Text(String),
    Other(Vec<u8>),
}

impl From<Vec<u8>> for Bytes {
    fn from(value: Vec<u8>) -> Self {
        String::from_utf8(value).map_or_else(|error| Self::Other(error.into_bytes()), Self::Text)
    }
}

impl From<Bytes> for Vec<u8> {
    fn from(value: Bytes) -> Self {
        match value {
            Bytes::Text(text) => text.into_bytes(),
            Bytes::Other(bytes) => bytes,
        }
    }
}

pub fn name(secret: &Value) -> &str {
    secret["metadata"]["name"].as_str().unwrap_or("")
}

pub fn version(secret: &Value) -> u64 {
    crate::transport::resource_version(secret)
}

/// The name of an owner's Secret in a store.
pub fn name_for(store: &str, owner: &str) -> String {
    format!("{store}-{}", &hex::encode(Sha256::digest(owner))[..32])
}

/// It tells whether an owner's Secret has changed in more than its metadata.
pub fn digest_of_records(secret: &Value) -> [u8; 32] {
    Sha256::digest(secret["data"]["records"].as_str().unwrap_or("")).into()
}

pub fn is_of_an_instance(secret: &Value) -> bool {
    secret["metadata"]["annotations"][OWNER].as_str().is_some_and(|owner| owner.contains('/'))
}

pub fn is_part(secret: &Value) -> bool {
    secret["type"] == PART_TYPE
}

/// Refuses a Secret that a later release wrote.
pub fn check_format(secret: &Value) -> Result<(), StoreError> {
    match serde_json::from_slice(&field(secret, "format")?) {
        Ok(1..=FORMAT) => Ok(()),
        Ok(0) | Err(_) => Err(damaged(secret)),
        Ok(newer) => Err(StoreError::NewerFormat(newer)),
    }
}

pub fn encode_owner(seat: &Seat, content: Content) -> Result<Value, StoreError> {
    let Content { owner, inline, detached } = content;
    let records = inline.into_iter().map(|((table, item), value)| (table.name().into(), item, value.into()));
    let detached = detached.into_iter().map(|((table, item), parts)| (table.name().into(), item, parts));
    let stored =
        StoredContent { owner: owner.clone(), records: records.collect(), detached: detached.collect() };
    let text = serde_json::to_vec(&stored).map_err(|error| StoreError::Unavailable(error.to_string()))?;
    let packed = pack(&text)?;
    if packed.len() > MAX_BYTES || text.len() > MAX_UNPACKED {
        return Err(too_large(&owner, packed.len()));
    }
    let name = name_for(&seat.name, &owner);
    let mut secret = without_content(seat, OWNER_TYPE, &name, &owner);
    secret["data"]["records"] = BASE64_STANDARD.encode(packed).into();
    Ok(secret)
}

pub fn decode_owner(secret: &Value) -> Result<Content, StoreError> {
    check_format(secret)?;
    let text = unpack(&field(secret, "records")?).ok_or_else(|| damaged(secret))?;
    let stored: StoredContent = serde_json::from_slice(&text).map_err(|_| damaged(secret))?;
    let table_named = |name: &str| Table::named(name).ok_or_else(|| damaged(secret));
    let mut content = Content::empty(&stored.owner);
    for (table, item, value) in stored.records {
        content.inline.insert((table_named(&table)?, item), value.into());
    }
    for (table, item, parts) in stored.detached {
        content.detached.insert((table_named(&table)?, item), parts);
    }
    Ok(content)
}

/// The parts that hold one record. Their names are random, so no name is ever used twice.
pub fn encode_parts(seat: &Seat, owner: &str, value: &[u8]) -> Result<Vec<Value>, StoreError> {
    let packed = pack(value)?;
    if value.len() > MAX_UNPACKED {
        return Err(too_large(owner, packed.len()));
    }
    let part = |piece: &[u8]| {
        let name = format!("{}-part-{}", seat.name, uuid::Uuid::new_v4().simple());
        let mut secret = without_content(seat, PART_TYPE, &name, owner);
        secret["immutable"] = true.into();
        secret["data"]["part"] = BASE64_STANDARD.encode(piece).into();
        secret
    };
    Ok(packed.chunks(MAX_BYTES).map(part).collect())
}

/// The record that these parts hold.
pub fn decode_parts(parts: &[Value]) -> Result<Vec<u8>, StoreError> {
    let mut packed = Vec::new();
    for part in parts {
        packed.extend(field(part, "part")?);
    }
    unpack(&packed).ok_or_else(|| damaged(parts.first().unwrap_or(&Value::Null)))
}

fn without_content(seat: &Seat, secret_type: &str, name: &str, owner: &str) -> Value {
    json!({
        "type": secret_type,
        "metadata": {
            "name": name,
            "labels": {STORE_LABEL: seat.name},
            "annotations": {WRITER: seat.identity, OWNER: owner},
        },
        "data": {"format": BASE64_STANDARD.encode(FORMAT.to_string())},
    })
}

fn field(secret: &Value, key: &str) -> Result<Vec<u8>, StoreError> {
    let encoded = secret["data"][key].as_str().ok_or_else(|| damaged(secret))?;
    BASE64_STANDARD.decode(encoded).map_err(|_| damaged(secret))
}

fn pack(bytes: &[u8]) -> Result<Vec<u8>, StoreError> {
    let mut zip = GzEncoder::new(Vec::new(), Compression::fast());
    let packed = zip.write_all(bytes).and_then(|()| zip.finish());
    packed.map_err(|error| StoreError::Unavailable(error.to_string()))
}

fn unpack(packed: &[u8]) -> Option<Vec<u8>> {
    let mut bytes = Vec::new();
    GzDecoder::new(packed).take(MAX_UNPACKED as u64 + 1).read_to_end(&mut bytes).ok()?;
    (bytes.len() <= MAX_UNPACKED).then_some(bytes)
}

fn damaged(secret: &Value) -> StoreError {
    StoreError::Damaged(format!("the Secret {:?} cannot be read", name(secret)))
}

fn too_large(owner: &str, packed_bytes: usize) -> StoreError {
    let what = if owner.contains('/') { format!("instance {owner}") } else { "the package".into() };
    StoreError::TooLarge(format!(
        "{what} is too large for the cluster store: {packed_bytes} bytes compressed, \
         where {MAX_BYTES} are allowed, and 64 MiB before compression"
    ))
}
