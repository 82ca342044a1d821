//! AES, bcrypt, and passwords by the Master Password algorithm.

use aes::Aes256;
use aes::cipher::block_padding::Pkcs7;
use aes::cipher::{BlockModeDecrypt, BlockModeEncrypt, KeyIvInit};
use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;

use super::Arity::Exactly;
use super::{Call, Outcome, Plain, Random, string};
use crate::template::context;

pub(super) const SHARED: &[Plain] =
    &[("decryptAES", Exactly(2), decrypt), ("derivePassword", Exactly(5), derive)];
pub(super) const RANDOM: &[Random] = &[("encryptAES", Exactly(2), encrypt)];
pub(super) const RANDOM_FOR_CHARTS: &[Random] = &[
    ("bcrypt", Exactly(1), |seed, c| string(hashed(seed, c, &c.bytes(0)?)?)),
    ("htpasswd", Exactly(2), |seed, c| match c.str(0)? {
        user if user.contains(':') => string(format!("invalid username: {user}")),
        user => string(format!("{user}:{}", hashed(seed, c, &c.bytes(1)?)?)),
    }),
];

fn hashed(seed: [u8; 32], call: &Call, password: &[u8]) -> Result<String, String> {
    const COST: u32 = 10;
    if password.len() > 72 {
        return Ok("failed to encrypt string with bcrypt: bcrypt: password length exceeds 72 bytes".into());
    }
    call.meter().one_of(30, "hash a password")?;
    let hash = bcrypt::hash_with_salt(password, COST, salt(&seed, password))
        .map_err(|_| "the password cannot be hashed")?;
    Ok(hash.format_for_version(bcrypt::Version::TwoA))
}

/// The seed is the same in every run, and two texts must not share a salt or a vector.
fn salt(seed: &[u8; 32], text: &[u8]) -> [u8; 16] {
    let mixed = context::mac(seed, text);
    std::array::from_fn(|place| mixed[place])
}

/// sprig pads or cuts the password itself.
fn key(password: &[u8]) -> [u8; 32] {
    std::array::from_fn(|place| password.get(place).copied().unwrap_or(0))
}

fn encrypt(seed: [u8; 32], call: &Call) -> Outcome {
    let [password, text] = [call.bytes(0)?, call.bytes(1)?];
    if text.is_empty() {
        return string("");
    }
    let vector = salt(&seed, &text);
    let sealed = cbc::Encryptor::<Aes256>::new(&key(&password).into(), &vector.into())
        .encrypt_padded_vec::<Pkcs7>(&text);
    string(BASE64_STANDARD.encode([&vector[..], &sealed].concat()))
}

fn decrypt(call: &Call) -> Outcome {
    let [password, text] = [call.bytes(0)?, call.bytes(1)?];
    if text.is_empty() {
        return string("");
    }
    let open = || {
        let bytes = BASE64_STANDARD.decode(&text).ok()?;
        let (vector, sealed) = bytes.split_first_chunk::<16>()?;
        cbc::Decryptor::<Aes256>::new(&key(&password).into(), vector.into())
            .decrypt_padded_vec::<Pkcs7>(sealed)
            .ok()
    };
    string(open().ok_or("the text cannot be decrypted with this password")?)
}

/// The algorithm's patterns for each type of password, in its order.
fn patterns(kind: &str) -> Option<Vec<String>> {
    let listed = match kind {
        "maximum" => "anoxxxxxxxxxxxxxxxxx axxxxxxxxxxxxxxxxxno",
        "medium" => "CvcnoCvc CvcCvcno",
        "short" => "Cvcn",
        "basic" => "aaanaaan aannaaan aaannaaa",
        "pin" => "nnnn",
        // Three syllables, with a digit and a symbol after each in turn.
        "long" => {
            let syllables = ["vvv", "cvv", "vcv", "vvc", "ccv", "vcc", "cvc"]
                .into_iter()
                .flat_map(|ends| (0..3).map(move |after| (ends, after)));
            let pattern = |(ends, after): (&str, usize)| {
                ends.chars()
                    .enumerate()
                    .map(|(at, end)| format!("Cvc{end}{}", if at == after { "no" } else { "" }))
                    .collect()
            };
            return Some(syllables.map(pattern).collect());
        }
        _ => return None,
    };
    Some(listed.split(' ').map(str::to_owned).collect())
}

fn characters(class: char) -> String {
    const CONSONANTS: &str = "bcdfghjklmnpqrstvwxyz";
    match class {
        'v' => "aeiou".into(),
        'c' => CONSONANTS.into(),
        'C' => CONSONANTS.to_uppercase(),
        'n' => "0123456789".into(),
        'o' => "@&%?,=[]_:-+*$#!'^~;()/.".into(),
        'a' => format!("AEIOUaeiou{}{CONSONANTS}", characters('C')),
        _ => format!("{}{}!@#$%^&*()", characters('a'), characters('n')),
    }
}

fn derive(call: &Call) -> Outcome {
    let counter = u32::try_from(call.int(0)?).map_err(|_| "the counter is out of range")?;
    let [kind, password, user, site] = [call.str(1)?, call.str(2)?, call.str(3)?, call.str(4)?];
    let patterns = patterns(&kind).ok_or("the type must be maximum, long, medium, short, basic or pin")?;
    call.meter().one_of(10, "derive a password")?;
    let scoped = |text: &str| {
        [b"com.lyndir.masterpassword", &(text.len() as u32).to_be_bytes()[..], text.as_bytes()].concat()
    };
    let mut key = [0; 64];
    let cost = scrypt::Params::new(15, 8, 2).map_err(|error| error.to_string())?;
    scrypt::scrypt(password.as_bytes(), &scoped(&user), &cost, &mut key)
        .map_err(|error| error.to_string())?;
    let choices =
        context::mac(&key, &[scoped(&site), counter.to_be_bytes().into()].concat()).map(usize::from);
    let classes = patterns[choices[0] % patterns.len()].chars().map(characters);
    string(
        classes
            .zip(&choices[1..])
            .filter_map(|(class, choice)| class.chars().nth(choice % class.len()))
            .collect::<String>(),
    )
}
