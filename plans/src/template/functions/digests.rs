//! Base64, base32 and digests.

use base64::Engine as _;
use base64::engine::{GeneralPurpose, GeneralPurposeConfig};
use base64::prelude::BASE64_STANDARD;
use bstr::ByteSlice;
use data_encoding::BASE32;
use sha2::{Digest, Sha256, Sha512};

use super::Arity::Exactly;
use super::{Call, Outcome, Plain, string};

pub(super) const SHARED: &[Plain] = &[
    ("b64enc", Exactly(1), |c| string(BASE64_STANDARD.encode(c.bytes(0)?))),
    ("b64dec", Exactly(1), decode_base64),
    ("b32enc", Exactly(1), |c| string(BASE32.encode(&c.bytes(0)?))),
    ("b32dec", Exactly(1), |c| match BASE32.decode(&without_line_ends(&c.bytes(0)?)) {
        Ok(bytes) => string(bytes),
        Err(error) => not_decoded(c, "base32", error.position),
    }),
    ("adler32sum", Exactly(1), |c| string(adler2::adler32_slice(&c.bytes(0)?).to_string())),
    ("sha1sum", Exactly(1), |c| string(hex::encode(sha1::Sha1::digest(c.bytes(0)?)))),
    ("sha256sum", Exactly(1), |c| string(hex::encode(Sha256::digest(c.bytes(0)?)))),
];

pub(super) const FOR_CHARTS: &[Plain] =
    &[("sha512sum", Exactly(1), |c| string(hex::encode(Sha512::digest(c.bytes(0)?))))];

fn without_line_ends(text: &[u8]) -> Vec<u8> {
    text.iter().copied().filter(|byte| !b"\r\n".contains(byte)).collect()
}

fn decode_base64(call: &Call) -> Outcome {
    const AS_IN_GO: GeneralPurpose = GeneralPurpose::new(
        &base64::alphabet::STANDARD,
        GeneralPurposeConfig::new().with_decode_allow_trailing_bits(true),
    );
    let text = call.bytes(0)?;
    match AS_IN_GO.decode(without_line_ends(&text)) {
        Ok(bytes) => string(bytes),
        Err(_) => not_decoded(call, "base64", first_fault(&text)),
    }
}

/// The offset that Go reports for a text that is not base64.
fn first_fault(text: &[u8]) -> usize {
    let mut in_group = 0;
    for (offset, byte) in text.iter().enumerate() {
        match byte {
            b'\r' | b'\n' => {}
            b'=' if in_group == 2 && !text[offset..].starts_with(b"==") => {
                return if offset + 1 == text.len() { text.len() } else { offset };
            }
            b'=' if in_group >= 2 => return offset + 4 - in_group,
            _ if byte.is_ascii_alphanumeric() || b"+/".contains_str([*byte]) => in_group = (in_group + 1) % 4,
            _ => return offset,
        }
    }
    text.len() - in_group
}

/// sprig renders its error in place of the text, and charts test for that. A package fails instead.
fn not_decoded(call: &Call, encoding: &str, offset: usize) -> Outcome {
    if call.is_for_a_chart() {
        string(format!("illegal {encoding} data at input byte {offset}"))
    } else {
        Err(format!("the value is not {encoding}"))
    }
}
