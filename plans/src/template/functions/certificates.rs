//! Private keys and certificates.

use std::collections::BTreeMap;
use std::error::Error;
use std::net::IpAddr;
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, UNIX_EPOCH};

use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;
use gotmpl::Value;
use p256::elliptic_curve::Generate;
use rand_chacha::ChaCha20Rng;
use rand_chacha::rand_core::SeedableRng;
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

use super::text::strings;
use super::{
    Function, Outcome, RandomFunction, context, exactly, int_of, list_of, map_of, meter, record, str_of,
    string,
};

pub(super) const ALL: &[(&str, Function)] = &[("buildCustomCert", |a| {
    let [certificate, key] = strings(a)?
        .map(|text| String::from_utf8(BASE64_STANDARD.decode(text).unwrap_or_default()).unwrap_or_default());
    let pair = record([("Cert", &certificate), ("Key", &key)])?;
    authority(&pair).map(|_| pair)
})];

pub(super) const RANDOM: &[(&str, RandomFunction)] = &[
    ("genPrivateKey", |seed, a| string(private_key(seed, strings::<1>(a)?[0])?)),
    ("genCA", |seed, a| exactly(a).and_then(|[name, days]| issue(seed, name, None, days, None))),
    ("genSelfSignedCert", |seed, a| {
        exactly(a).and_then(|[name, addresses, hosts, days]| {
            issue(seed, name, Some(names(addresses, hosts)?), days, None)
        })
    }),
    ("genSignedCert", |seed, a| {
        let [name, addresses, hosts, days, signer] = exactly(a)?;
        issue(seed, name, Some(names(addresses, hosts)?), days, Some(authority(signer)?))
    }),
];

type Made<T> = Result<T, Box<dyn Error>>;
const FOR_CERTIFICATES: &str = "rsa 2048";

/// A template is rendered several times for each request, and a key takes up to seconds to make.
fn private_key(seed: [u8; 32], kind: &str) -> Result<String, String> {
    const KEPT: usize = 256;
    static MADE: Mutex<BTreeMap<([u8; 32], String), String>> = Mutex::new(BTreeMap::new());
    let made = || MADE.lock().unwrap_or_else(PoisonError::into_inner);
    let order = (seed, kind.to_owned());
    meter::one_of(20, "make a key")?;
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
        _ => return Err("the type must be rsa, ecdsa or dsa".into()),
    };
    Ok(pem.to_string())
}

fn authority(pair: &Value) -> Result<(Certificate, rsa::PrivateKey), String> {
    let field = |key: &str| map_of(pair).ok()?.get(key)?.as_str();
    let key = field("Key").and_then(|pem| {
        rsa::PrivateKey::from_pkcs1_pem(pem).ok().or_else(|| rsa::PrivateKey::from_pkcs8_pem(pem).ok())
    });
    field("Cert")
        .and_then(|pem| Certificate::from_pem(pem).ok())
        .zip(key)
        .ok_or_else(|| "expected a certificate and its RSA key, as PEM".into())
}

fn names(addresses: &Value, hosts: &Value) -> Result<Vec<GeneralName>, String> {
    let [addresses, hosts] =
        [addresses, hosts].map(|names| if *names == Value::Nil { Ok(&[][..]) } else { list_of(names) });
    let hosts = hosts?.iter().map(|host| Some(GeneralName::DnsName(Ia5String::new(host.as_str()?).ok()?)));
    let addresses = addresses?.iter().map(|address| Some(address.as_str()?.parse::<IpAddr>().ok()?.into()));
    hosts
        .chain(addresses)
        .collect::<Option<_>>()
        .ok_or_else(|| "expected lists of IP addresses and of ASCII host names".into())
}

/// Counted from the install, in halves of the lifetime: a certificate stays the same until it is half
/// spent, and the next run then renews it, for the same key.
fn validity(days: i64) -> Made<Validity> {
    let life = u64::try_from(days)
        .ok()
        .filter(|days| (1..=365_000).contains(days))
        .ok_or("the days must be from 1 to 365000")?
        * 86_400;
    let born = context::born().0 / 1000;
    let now = context::now().0 / 1000;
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

fn issue(
    seed: [u8; 32],
    name: &Value,
    names: Option<Vec<GeneralName>>,
    days: &Value,
    signer: Option<(Certificate, rsa::PrivateKey)>,
) -> Outcome {
    let name = str_of(name)?;
    let days = int_of(days)?;
    let key = private_key(seed, FOR_CERTIFICATES)?;
    let sign = || -> Made<String> {
        let (own, (issuer, signer), validity) =
            (rsa::PrivateKey::from_pkcs1_pem(&key)?, signer.unzip(), validity(days)?);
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
    record([("Cert", &sign().map_err(|error| error.to_string())?), ("Key", &key)])
}
