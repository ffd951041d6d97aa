//! The hash that ties an approval to one call.

use std::borrow::Cow;

use docket_contracts::autonomy::ArgumentHash;
use docket_log_format::Hash;

use super::json::Json;

const LARGEST_EXACT_INTEGER: u64 = 1 << 53;

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("a number is too large to be hashed")]
pub struct OutOfRange;

/// The SHA-256 of `{"arguments":…,"tool":…}` in canonical form.
pub fn argument_hash(tool: &str, arguments: &Json) -> Result<ArgumentHash, OutOfRange> {
    let call =
        canonical(&Json::object([("arguments", arguments.clone()), ("tool", Json::String(tool.into()))]))?;
    Ok(content_hash(&call).parse().expect("it is such a hash"))
}

/// A hash as both contracts write it.
pub fn content_hash(bytes: &[u8]) -> String {
    format!("sha256:{}", hex::encode(Hash::of(&[bytes]).0))
}

/// RFC 8785, except that an integer keeps every digit, so that two large ids never hash alike.
pub fn canonical(value: &Json) -> Result<Vec<u8>, OutOfRange> {
    let mut value = value.clone();
    normalise(&mut value).map(|()| value.to_bytes())
}

fn normalise(value: &mut Json) -> Result<(), OutOfRange> {
    match value {
        Json::Number(text) if !is_large_integer(text) => {
            let number = text.parse::<f64>().ok().filter(|number| number.is_finite()).ok_or(OutOfRange)?;
            *text = Cow::Owned(ryu_js::Buffer::new().format_finite(number).to_owned());
        }
        Json::Array(items) => items.iter_mut().try_for_each(normalise)?,
        Json::Object(members) => {
            members.sort_unstable_by(|(a, _), (b, _)| a.encode_utf16().cmp(b.encode_utf16()));
            members.iter_mut().try_for_each(|(_, value)| normalise(value))?;
        }
        _ => {}
    }
    Ok(())
}

fn is_large_integer(number: &str) -> bool {
    let digits = number.trim_start_matches('-');
    digits.bytes().all(|byte| byte.is_ascii_digit())
        && !digits.parse().is_ok_and(|size: u64| size <= LARGEST_EXACT_INTEGER)
}
