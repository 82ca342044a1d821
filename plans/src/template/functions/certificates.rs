//! Private keys and certificates.

use std::collections::BTreeMap;
use std::error::Error;
use std::net::IpAddr;
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, UNIX_EPOCH};

use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;
use p256::elliptic_curve::Generate;
use rand_chacha::ChaCha20Rng;
use rand_chacha::rand_core::{Rng, SeedableRng};
use rsa::pkcs1::{DecodeRsaPrivateKey, EncodeRsaPrivateKey};
use rsa::pkcs8::{DecodePrivateKey, EncodePrivateKey, LineEnding};
use x509_cert::builder::profile::BuilderProfile;
use x509_cert::builder::{Builder, CertificateBuilder};
use x509_cert::der::asn1::Ia5String;
use x509_cert::der::oid::db::rfc5280::{ID_KP_CLIENT_AUTH, ID_KP_SERVER_AUTH};
use x509_cert::der::{DecodePem, EncodePem};
use x509_cert::ext::pkix::name::GeneralName;
use x509_cert::ext::pkix::{
    AuthorityKeyIdentifier, BasicConstraints, ExtendedKeyUsage, KeyUsage, KeyUsages, SubjectAltName,
    SubjectKeyIdentifier,
};
use x509_cert::ext::{Extension, ToExtension};
use x509_cert::name::Name;
use x509_cert::serial_number::SerialNumber;
use x509_cert::spki::{SubjectPublicKeyInfo, SubjectPublicKeyInfoRef};
use x509_cert::time::Validity;
use x509_cert::{Certificate, TbsCertificate};

use super::Arity::Exactly;
use super::{Call, Outcome, Plain, Random, string};
use crate::template::context;
use crate::template::session::Session;
use crate::template::value::{CERTIFICATE, MapKind, Value};

pub(super) const SHARED: &[Plain] = &[("buildCustomCert", Exactly(2), |c| {
    let decoded = |index| Ok::<_, String>(BASE64_STANDARD.decode(c.bytes(index)?).unwrap_or_default());
    let pair = pair(decoded(0)?, decoded(1)?);
    authority(&pair).map(|_| pair)
})];

pub(super) const RANDOM: &[Random] = &[
    ("genPrivateKey", Exactly(1), |seed, c| string(private_key(seed, c, &c.str(0)?)?)),
    ("genCA", Exactly(2), |seed, c| issue(seed, c, Kind::Authority, None)),
    ("genSelfSignedCert", Exactly(4), |seed, c| issue(seed, c, Kind::SelfSigned, None)),
    ("genSignedCert", Exactly(5), |seed, c| issue(seed, c, Kind::Signed, None)),
];

pub(super) const RANDOM_FOR_CHARTS: &[Random] = &[
    ("genCAWithKey", Exactly(3), |seed, c| issue(seed, c, Kind::Authority, Some(&c.str(2)?))),
    ("genSelfSignedCertWithKey", Exactly(5), |seed, c| issue(seed, c, Kind::SelfSigned, Some(&c.str(4)?))),
    ("genSignedCertWithKey", Exactly(6), |seed, c| issue(seed, c, Kind::Signed, Some(&c.str(5)?))),
];

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Authority,
    SelfSigned,
    Signed,
}

type Made<T> = Result<T, Box<dyn Error>>;
const FOR_CERTIFICATES: &str = "rsa 2048";

/// A template is rendered several times for each request, and a key takes up to seconds to make.
fn private_key(seed: [u8; 32], call: &Call, kind: &str) -> Result<String, String> {
    const KEPT: usize = 256;
    static MADE: Mutex<BTreeMap<([u8; 32], String), String>> = Mutex::new(BTreeMap::new());
    let made = || MADE.lock().unwrap_or_else(PoisonError::into_inner);
    let order = (seed, kind.to_owned());
    call.meter().one_of(if call.is_for_a_chart() { 60 } else { 20 }, "make a key")?;
    if let Some(key) = made().get(&order) {
        return Ok(key.clone());
    }
    let key = generate(&mut ChaCha20Rng::from_seed(seed), kind).map_err(|error| error.to_string())?;
    let mut made = made();
    if made.len() >= KEPT {
        made.pop_first();
    }
    Ok(made.entry(order).or_insert(key).clone())
}

fn generate(source: &mut ChaCha20Rng, kind: &str) -> Made<String> {
    let pem = match kind {
        "" | "rsa" => rsa::PrivateKey::new(source, 4096)?.to_pkcs1_pem(LineEnding::LF)?,
        FOR_CERTIFICATES => rsa::PrivateKey::new(source, 2048)?.to_pkcs1_pem(LineEnding::LF)?,
        "ecdsa" => p256::SecretKey::generate_from_rng(source).to_sec1_pem(LineEnding::LF)?,
        "dsa" => {
            let group =
                dsa::Components::try_generate_from_rng_with_key_size(source, dsa::KeySize::DSA_2048_256)?;
            dsa::SigningKey::try_generate_from_rng_with_components(source, group)?
                .to_pkcs8_pem(LineEnding::LF)?
        }
        "ed25519" => return Ok(ed25519_key(source)),
        _ => return Err("the type must be rsa, ecdsa, ed25519 or dsa".into()),
    };
    Ok(pem.to_string())
}

/// Such a key is 32 random bytes, after a header of PKCS #8 that is always the same.
fn ed25519_key(source: &mut ChaCha20Rng) -> String {
    const HEADER: &[u8] = b"\x30\x2e\x02\x01\x00\x30\x05\x06\x03\x2b\x65\x70\x04\x22\x04\x20";
    let mut secret = [0; 32];
    source.fill_bytes(&mut secret);
    let body = BASE64_STANDARD.encode([HEADER, &secret].concat());
    format!("-----BEGIN PRIVATE KEY-----\n{body}\n-----END PRIVATE KEY-----\n")
}

fn pair(certificate: impl AsRef<[u8]>, key: impl AsRef<[u8]>) -> Value {
    Value::record(
        MapKind::Struct(&CERTIFICATE),
        [("Cert", Value::text(certificate)), ("Key", Value::text(key))],
    )
}

fn rsa_key(pem: &str) -> Option<rsa::PrivateKey> {
    rsa::PrivateKey::from_pkcs1_pem(pem).ok().or_else(|| rsa::PrivateKey::from_pkcs8_pem(pem).ok())
}

fn authority(pair: &Value) -> Result<(Certificate, rsa::PrivateKey), String> {
    let read = || {
        let Value::Map(pair) = pair else { return None };
        let (Value::Text(certificate), Value::Text(key)) = (pair.get("Cert")?, pair.get("Key")?) else {
            return None;
        };
        Some((Certificate::from_pem(certificate).ok()?, rsa_key(str::from_utf8(&key).ok()?)?))
    };
    read().ok_or_else(|| "expected a certificate and its RSA key, as PEM".into())
}

/// The second and third arguments, which list IP addresses and host names.
fn names(call: &Call) -> Result<Vec<GeneralName>, String> {
    fn text(value: &Value) -> Option<&str> {
        if let Value::Text(text) = value { str::from_utf8(text).ok() } else { None }
    }
    let listed = |index| if call.value(index).is_nil() { Ok(&[][..]) } else { call.list(index) };
    let hosts = listed(2)?.iter().map(|host| Some(GeneralName::DnsName(Ia5String::new(text(host)?).ok()?)));
    let addresses = listed(1)?.iter().map(|address| Some(text(address)?.parse::<IpAddr>().ok()?.into()));
    hosts
        .chain(addresses)
        .collect::<Option<_>>()
        .ok_or_else(|| "expected lists of IP addresses and of ASCII host names".into())
}

/// Counted from the install, in halves of the lifetime: a certificate stays the same until it is half
/// spent, and the next run then renews it, for the same key.
fn validity(days: i64, session: &Session) -> Made<Validity> {
    let life = u64::try_from(days)
        .ok()
        .filter(|days| (1..=365_000).contains(days))
        .ok_or("the days must be from 1 to 365000")?
        * 86_400;
    let born = session.seed.born.0 / 1000;
    let now = session.now().0 / 1000;
    let start = born + now.saturating_sub(born) / (life / 2) * (life / 2);
    let [from, until] =
        [start, start + life].map(|seconds| (UNIX_EPOCH + Duration::from_secs(seconds)).try_into());
    Ok(Validity::new(from?, until?))
}

struct Profile {
    subject: Name,
    issuer: Option<Certificate>,
    /// An authority has none.
    names: Option<Vec<GeneralName>>,
}

impl BuilderProfile for Profile {
    fn get_issuer(&self, subject: &Name) -> Name {
        self.issuer.as_ref().map_or(subject, |issuer| issuer.tbs_certificate().subject()).clone()
    }

    fn get_subject(&self) -> Name {
        self.subject.clone()
    }

    fn build_extensions(
        &self,
        key: SubjectPublicKeyInfoRef,
        _: SubjectPublicKeyInfoRef,
        _: &TbsCertificate,
    ) -> x509_cert::builder::Result<Vec<Extension>> {
        let subject = &self.subject;
        let mut usage = KeyUsages::DigitalSignature | KeyUsages::KeyEncipherment;
        if self.names.is_none() {
            usage |= KeyUsages::KeyCertSign;
        }
        let mut all = vec![
            KeyUsage(usage).to_extension(subject, &[])?,
            (false, &ExtendedKeyUsage(vec![ID_KP_SERVER_AUTH, ID_KP_CLIENT_AUTH]))
                .to_extension(subject, &[])?,
            BasicConstraints { ca: self.names.is_none(), path_len_constraint: None }
                .to_extension(subject, &[])?,
            SubjectKeyIdentifier::try_from(key)?.to_extension(subject, &[])?,
        ];
        if let Some((_, signer)) = self
            .issuer
            .as_ref()
            .and_then(|it| it.tbs_certificate().get_extension::<SubjectKeyIdentifier>().ok()?)
        {
            all.push(
                AuthorityKeyIdentifier { key_identifier: Some(signer.0), ..Default::default() }
                    .to_extension(subject, &[])?,
            );
        }
        if let Some(names) = self.names.clone().filter(|names| !names.is_empty()) {
            all.push(SubjectAltName(names).to_extension(subject, &[])?);
        }
        Ok(all)
    }
}

fn issue(seed: [u8; 32], call: &Call, kind: Kind, given_key: Option<&str>) -> Outcome {
    let name = call.str(0)?;
    let names = if kind == Kind::Authority { None } else { Some(names(call)?) };
    let days = call.int(if kind == Kind::Authority { 1 } else { 3 })?;
    let signer = if kind == Kind::Signed { Some(authority(call.value(4))?) } else { None };
    let key = match given_key {
        Some(key) => call.meter().one_of(200, "sign a certificate").map(|()| key.to_owned())?,
        None => private_key(seed, call, FOR_CERTIFICATES)?,
    };
    let sign = || -> Made<String> {
        let own = rsa_key(&key).ok_or("expected an RSA key, as PEM")?;
        let (issuer, signer) = signer.unzip();
        let validity = validity(days, call.session)?;
        let serial = SerialNumber::new(
            &context::mac(&seed, format!("{name} {names:?} {}", validity.not_before).as_bytes())[..16],
        )?;
        let subject =
            format!("CN={}", String::from_iter(name.bytes().map(|byte| format!("\\{byte:02x}")))).parse()?;
        let public = SubjectPublicKeyInfo::from_key(&rsa::PublicKey::from(&own))?;
        let signer = rsa::pkcs1v15::SigningKey::<sha2::Sha256>::new(signer.unwrap_or(own));
        let builder = CertificateBuilder::new(Profile { subject, issuer, names }, serial, validity, public)?;
        Ok(builder.build::<_, rsa::pkcs1v15::Signature>(&signer)?.to_pem(LineEnding::LF)?)
    };
    Ok(pair(sign().map_err(|error| error.to_string())?, &key))
}
