//! Values that come from a Secret. What is stored in place of such a value is its *seal*: the Secret's name and
//! key, and a keyed hash of the text.
//!
//! A seal is itself a text, so comparing revisions and choosing plans work on it as on any value. Only
//! rendering needs the real text, and finds that in [`SecretTexts`], which is never stored.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::sync::{Arc, LazyLock, Mutex, MutexGuard, PoisonError};

use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;
use hmac::{Hmac, KeyInit, Mac};
use regex::{Captures, Regex};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use sha2::Sha256;

/// How every seal begins.
const OPENING: &str = "⟦secret ";
/// The length of a seal's hash and of its key, in hexadecimal digits.
const DIGITS: usize = 32;
/// A shorter text turns up in other texts by chance, so it is sealed only where it is the whole value.
const SHORTEST_PART: usize = 4;

static PATTERN: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new("⟦secret ([-.a-z0-9]+)/([-._a-zA-Z0-9]+) ([0-9a-f]{32}):([0-9a-f]{32})( base64)?⟧")
        .expect("the pattern is valid")
});

/// One key of a Secret in the instance's own namespace.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct SecretKey {
    pub secret: String,
    pub key: String,
}

impl SecretKey {
    /// Refuses what cannot name a Secret or one of its keys.
    pub fn check(&self) -> Result<(), String> {
        let is_name = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || "-.".contains(c);
        let is_key = |c: char| c.is_ascii_alphanumeric() || "-._".contains(c);
        let begins_well = self.secret.starts_with(|c: char| c.is_ascii_alphanumeric());
        if !begins_well || self.secret.len() > 253 || !self.secret.chars().all(is_name) {
            return Err(format!("{:?} cannot name a Secret of the instance's own namespace", self.secret));
        }
        if self.key.is_empty() || self.key.len() > 253 || !self.key.chars().all(is_key) {
            return Err(format!("{:?} cannot be a key of a Secret", self.key));
        }
        Ok(())
    }
}

impl fmt::Display for SecretKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "key {} of Secret {}", self.key, self.secret)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Seal {
    pub source: SecretKey,
    /// The key of the hash. It is random, and only the store has it.
    pub hash_key: String,
    hash: String,
}

impl Seal {
    /// `hash_key` is one that [`new_hash_key`] has given.
    pub fn new(source: SecretKey, hash_key: &str, text: &str) -> Self {
        let mut mac = Hmac::<Sha256>::new_from_slice(hash_key.as_bytes()).expect("HMAC takes any key");
        mac.update(text.as_bytes());
        let hash = hex::encode(mac.finalize().into_bytes())[..DIGITS].to_owned();
        Self { source, hash_key: hash_key.to_owned(), hash }
    }

    /// The seal that the same Secret has with this text.
    pub fn renewed(&self, text: &str) -> Self {
        Self::new(self.source.clone(), &self.hash_key, text)
    }

    /// The seals in some values.
    pub fn all_in<'a>(values: impl IntoIterator<Item = &'a String>) -> BTreeSet<Self> {
        let sealed = values.into_iter().filter(|value| has_a_seal(value));
        sealed.flat_map(|value| PATTERN.captures_iter(value)).map(|found| Self::captured(&found)).collect()
    }

    fn captured(found: &Captures) -> Self {
        let source = SecretKey { secret: found[1].to_owned(), key: found[2].to_owned() };
        Self { source, hash_key: found[3].to_owned(), hash: found[4].to_owned() }
    }

    /// It stands for the text in base64.
    fn in_base64(&self) -> String {
        self.to_string().replace('⟧', " base64⟧")
    }
}

impl fmt::Display for Seal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { source, hash_key, hash } = self;
        write!(f, "{OPENING}{}/{} {hash_key}:{hash}⟧", source.secret, source.key)
    }
}

/// A key for hashes, from a random secret.
pub fn new_hash_key(secret: &str) -> String {
    crate::package::digest(["values from Secrets", secret])[..DIGITS].to_owned()
}

pub fn has_a_seal(value: &str) -> bool {
    value.contains(OPENING) && PATTERN.is_match(value)
}

/// Whether a value holds a seal, or one as [`shown`] gives it.
pub fn looks_sealed(value: &str) -> bool {
    value.contains(OPENING)
}

/// A value as people are shown it: each seal names its Secret, and has no hash.
pub fn shown(value: &str) -> String {
    PATTERN.replace_all(value, "⟦secret $1/$2$5⟧").into_owned()
}

pub fn all_shown(values: BTreeMap<String, String>) -> BTreeMap<String, String> {
    values.into_iter().map(|(name, value)| (name, shown(&value))).collect()
}

/// The texts behind some seals, as far as this process has read them. Clones share them.
#[derive(Clone, Default)]
pub struct SecretTexts(Arc<Mutex<BTreeMap<Seal, String>>>);

impl SecretTexts {
    /// The text may be one that the Secret has got since it was sealed. [`changed`](Self::changed) tells.
    pub fn insert(&self, seal: Seal, text: String) {
        self.lock().insert(seal, text);
    }

    pub fn add_all(&self, others: &Self) {
        let others = others.lock().clone();
        self.lock().extend(others);
    }

    pub fn text_of(&self, seal: &Seal) -> Option<String> {
        self.lock().get(seal).cloned()
    }

    /// The first of these seals whose Secret had another text when it was read.
    pub fn changed<'a>(&self, seals: &'a BTreeSet<Seal>) -> Option<&'a Seal> {
        seals.iter().find(|seal| self.text_of(seal).is_some_and(|text| seal.renewed(&text) != **seal))
    }

    pub fn all(&self) -> Vec<String> {
        self.lock().values().cloned().collect()
    }

    /// Puts the texts in place of the seals.
    pub fn unseal(&self, value: &str) -> Result<String, String> {
        let mut unread = None;
        let unsealed = PATTERN.replace_all(value, |found: &Captures| {
            let seal = Seal::captured(found);
            match self.text_of(&seal) {
                Some(text) if found.get(5).is_some() => BASE64_STANDARD.encode(text),
                Some(text) => text,
                None => {
                    unread = Some(seal.source);
                    String::new()
                }
            }
        });
        match unread {
            None => Ok(unsealed.into_owned()),
            Some(source) => Err(format!("{source} has not been read")),
        }
    }

    pub fn unseal_json(&self, value: &mut Value) -> Result<(), String> {
        match value {
            Value::String(text) if has_a_seal(text) => *text = self.unseal(text)?,
            Value::Array(items) => items.iter_mut().try_for_each(|item| self.unseal_json(item))?,
            Value::Object(fields) => fields.values_mut().try_for_each(|field| self.unseal_json(field))?,
            _ => {}
        }
        Ok(())
    }

    /// Puts these seals in place of their texts, as they are and in base64.
    pub fn sealer(&self, seals: &BTreeSet<Seal>) -> Sealer {
        let mut forms = Vec::new();
        for seal in seals {
            if let Some(text) = self.text_of(seal).filter(|text| !text.is_empty()) {
                forms.push((BASE64_STANDARD.encode(&text), seal.in_base64()));
                forms.push((text, seal.to_string()));
            }
        }
        forms.sort_by_key(|(text, _)| std::cmp::Reverse(text.len()));
        Sealer { forms }
    }

    fn lock(&self) -> MutexGuard<'_, BTreeMap<Seal, String>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// What has been read is no part of what a spec is.
impl PartialEq for SecretTexts {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

impl fmt::Debug for SecretTexts {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("SecretTexts")
    }
}

/// Seals what is made from values and then stored, such as the values of a child.
pub struct Sealer {
    /// Each text with what stands for it, longest first.
    forms: Vec<(String, String)>,
}

impl Sealer {
    pub fn seal(&self, value: &str) -> String {
        seal_with(value, &self.forms)
    }

    pub fn seal_json(&self, value: &mut Value) {
        match value {
            _ if self.forms.is_empty() => {}
            Value::String(text) => *text = self.seal(text),
            Value::Array(items) => items.iter_mut().for_each(|item| self.seal_json(item)),
            Value::Object(fields) => fields.values_mut().for_each(|field| self.seal_json(field)),
            Value::Null | Value::Bool(_) | Value::Number(_) => {}
        }
    }
}

/// It goes on only between the seals that it has made, so that no text is looked for within a seal.
fn seal_with(value: &str, forms: &[(String, String)]) -> String {
    match forms {
        [] => value.to_owned(),
        [(text, seal), ..] if value == text => seal.clone(),
        [(text, _), rest @ ..] if text.len() < SHORTEST_PART => seal_with(value, rest),
        [(text, seal), rest @ ..] => {
            value.split(text).map(|piece| seal_with(piece, rest)).collect::<Vec<_>>().join(seal)
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sealed(key: &str, text: &str, texts: &SecretTexts) -> Seal {
        let seal = Seal::new(SecretKey { secret: "db".into(), key: key.into() }, &new_hash_key("seed"), text);
        texts.insert(seal.clone(), text.into());
        seal
    }

    #[test]
    fn sealing_leaves_no_text_and_unsealing_restores_it() {
        let texts = SecretTexts::default();
        let seals = BTreeSet::from([sealed("password", "hunter2", &texts), sealed("user", "secret", &texts)]);
        let value = "pg://secret:hunter2@db aHVudGVyMg==";
        let stored = texts.sealer(&seals).seal(value);
        assert_eq!(
            shown(&stored),
            "pg://⟦secret db/user⟧:⟦secret db/password⟧@db ⟦secret db/password base64⟧"
        );
        assert_eq!(Seal::all_in([&stored]), seals);
        assert_eq!(texts.unseal(&stored).as_deref(), Ok(value));
        assert_eq!(
            SecretTexts::default().unseal(&stored),
            Err("key password of Secret db has not been read".into())
        );
    }

    #[test]
    fn a_hash_depends_on_its_key_and_tells_of_a_change() {
        let texts = SecretTexts::default();
        let seal = sealed("password", "old", &texts);
        assert_ne!(seal.hash, Seal::new(seal.source.clone(), &new_hash_key("other"), "old").hash);
        let seals = BTreeSet::from([seal.clone()]);
        assert_eq!(texts.changed(&seals), None);
        texts.insert(seal.clone(), "new".into());
        assert_eq!(texts.changed(&seals), Some(&seal));
    }
}
