//! AES, and passwords by the Master Password algorithm.

use aes::Aes256;
use aes::cipher::block_padding::Pkcs7;
use aes::cipher::{BlockModeDecrypt, BlockModeEncrypt, KeyIvInit};
use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;
use gotmpl::Value;

use super::text::strings;
use super::{Function, Outcome, RandomFunction, context, int_of, meter, string};

pub(super) const ALL: &[(&str, Function)] = &[("decryptAES", decrypt), ("derivePassword", derive)];
pub(super) const RANDOM: &[(&str, RandomFunction)] = &[("encryptAES", encrypt)];

/// sprig pads or cuts the password itself.
fn key(password: &str) -> [u8; 32] {
    std::array::from_fn(|place| password.as_bytes().get(place).copied().unwrap_or(0))
}

fn encrypt(seed: [u8; 32], args: &[Value]) -> Outcome {
    let [password, text] = strings(args)?;
    // The seed is the same in every run, and two texts must not share a vector.
    let mixed = context::mac(&seed, text.as_bytes());
    let vector: [u8; 16] = std::array::from_fn(|place| mixed[place]);
    let sealed = cbc::Encryptor::<Aes256>::new(&key(password).into(), &vector.into())
        .encrypt_padded_vec::<Pkcs7>(text.as_bytes());
    string(if text.is_empty() {
        String::new()
    } else {
        BASE64_STANDARD.encode([&vector[..], &sealed].concat())
    })
}

fn decrypt(args: &[Value]) -> Outcome {
    let [password, text] = strings(args)?;
    let open = || {
        let bytes = BASE64_STANDARD.decode(text).ok()?;
        let (vector, sealed) = bytes.split_first_chunk::<16>()?;
        String::from_utf8(
            cbc::Decryptor::<Aes256>::new(&key(password).into(), vector.into())
                .decrypt_padded_vec::<Pkcs7>(sealed)
                .ok()?,
        )
        .ok()
    };
    string(
        open()
            .or(text.is_empty().then(String::new))
            .ok_or("the text cannot be decrypted with this password")?,
    )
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

fn derive(args: &[Value]) -> Outcome {
    let (counter, rest) = args.split_first().ok_or("takes 5 arguments")?;
    let (counter, [kind, password, user, site]) =
        (u32::try_from(int_of(counter)?).map_err(|_| "the counter is out of range")?, strings(rest)?);
    let patterns = patterns(kind).ok_or("the type must be maximum, long, medium, short, basic or pin")?;
    meter::one_of(10, "derive a password")?;
    let scoped = |text: &str| {
        [b"com.lyndir.masterpassword", &(text.len() as u32).to_be_bytes()[..], text.as_bytes()].concat()
    };
    let mut key = [0; 64];
    let cost = scrypt::Params::new(15, 8, 2).map_err(|error| error.to_string())?;
    scrypt::scrypt(password.as_bytes(), &scoped(user), &cost, &mut key).map_err(|error| error.to_string())?;
    let choices = context::mac(&key, &[scoped(site), counter.to_be_bytes().into()].concat()).map(usize::from);
    let classes = patterns[choices[0] % patterns.len()].chars().map(characters);
    string(
        classes
            .zip(&choices[1..])
            .filter_map(|(class, choice)| class.chars().nth(choice % class.len()))
            .collect::<String>(),
    )
}
