//! Reads JSON one level at a time, so that numbers stay as they were written.

use std::borrow::Cow;
use std::fmt;

use serde::de::{MapAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;

#[derive(Deserialize)]
struct Text<'a>(#[serde(borrow)] Cow<'a, str>);

/// The content of a JSON string. Fails on any other value, and on a lone surrogate.
pub(crate) fn string(json: &str) -> serde_json::Result<Cow<'_, str>> {
    // Most strings have no escape, and setting up a parser for each costs more than reading it.
    let is_plain =
        |text: &&str| text.bytes().all(|byte| byte >= b' ' && byte != b'"' && byte != b'\\');
    if let Some(text) =
        json.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')).filter(is_plain)
    {
        return Ok(Cow::Borrowed(text));
    }
    serde_json::from_str::<Text<'_>>(json).map(|text| text.0)
}

pub(crate) type Members<'a> = Vec<(Cow<'a, str>, &'a RawValue)>;

/// The members of a JSON object in their order, repeated keys included.
pub(crate) fn members(json: &str) -> serde_json::Result<Members<'_>> {
    let mut reader = serde_json::Deserializer::from_str(json);
    let members = reader.deserialize_map(MemberReader)?;
    reader.end()?;
    Ok(members)
}

struct MemberReader;

impl<'de> Visitor<'de> for MemberReader {
    type Value = Members<'de>;

    fn expecting(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self::Value, A::Error> {
        let mut members = Vec::with_capacity(12);
        while let Some((Text(key), value)) = map.next_entry()? {
            members.push((key, value));
        }
        Ok(members)
    }
}
