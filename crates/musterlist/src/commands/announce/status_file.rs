//! `--status-file`: heartbeat fields that a game or a script writes.
//!
//! The service refuses a whole heartbeat for one bad field, and tells its sender. Nobody tells the
//! writer of a file, so here a bad field costs only itself.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::Read;
use std::path::Path;

use anyhow::{Context, ensure};
use musterlist_api::{Heartbeat, HeartbeatFields, Invalid, Visibility};
use serde_json::value::{RawValue, to_raw_value};

/// Far more than a heartbeat, so that a field which has outgrown its limit can be passed over.
const MAX_BYTES: u64 = 1 << 20;

type Members = BTreeMap<String, Box<RawValue>>;

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Status {
    /// A field that breaks its rule has its last good value here, if it ever had one.
    pub(super) fields: HeartbeatFields,
    pub(crate) bad_fields: Vec<Invalid>,
}

/// Reads one file, again and again.
#[derive(Default)]
pub(super) struct StatusReader {
    last_good: Members,
}

impl StatusReader {
    pub(super) fn read(&mut self, path: &Path) -> anyhow::Result<Status> {
        let mut bytes = Vec::new();
        File::open(path)?.take(MAX_BYTES + 1).read_to_end(&mut bytes)?;
        ensure!(bytes.len() as u64 <= MAX_BYTES, "it is over 1 MiB");
        self.parse(&bytes)
    }

    fn parse(&mut self, bytes: &[u8]) -> anyhow::Result<Status> {
        // This follows a byte order mark, such as that of Windows PowerShell's UTF-16.
        let (text, _, is_damaged) = encoding_rs::UTF_8.decode(bytes);
        let members: Members = serde_json::from_str(&text).context("it must be a JSON object")?;
        let mut good = Members::new();
        let mut unknown = Vec::new();
        let mut bad_fields = Vec::new();
        for (key, value) in members {
            if is_unknown(&key) {
                unknown.push(key);
                continue;
            }
            let checked = if is_damaged && value.get().contains(char::REPLACEMENT_CHARACTER) {
                Err(Invalid::new("the text", format_args!("of {key} must be UTF-8")))
            } else {
                good_value(&key, &value)
            };
            match checked {
                Ok(value) => _ = good.insert(key, value),
                Err(invalid) => {
                    bad_fields.push(invalid);
                    good.extend(self.last_good.remove_entry(&key));
                    // A typo must not leave a game public that was meant to be private.
                    if key == "visibility" {
                        good.insert(key, to_raw_value(&Visibility::Unlisted)?);
                    }
                }
            }
        }
        self.last_good = good;
        let mut fields = HeartbeatFields::parse(&serde_json::to_vec(&self.last_good)?)?;
        unknown.truncate(4);
        fields.unknown = unknown;
        Ok(Status { fields, bad_fields })
    }
}

/// Applies the service's rules to an object with this one member.
fn parse_member(key: &str, value: &RawValue) -> Result<HeartbeatFields, Invalid> {
    let body = format!("{{{}:{value}}}", serde_json::Value::from(key));
    if body.len() > Heartbeat::MAX_BYTES {
        return Err(Invalid::new("the value", format_args!("of {key} is far too long")));
    }
    HeartbeatFields::parse(body.as_bytes())
}

fn is_unknown(key: &str) -> bool {
    key.len() > Heartbeat::MAX_BYTES / 2
        || parse_member(key, RawValue::TRUE).is_ok_and(|fields| !fields.unknown.is_empty())
}

/// `value` if the field takes it, or else the same text with or without quotes. Shell scripts
/// quote every count and every `true`, and a version of 1.10 is often left bare.
fn good_value(key: &str, value: &RawValue) -> Result<Box<RawValue>, Invalid> {
    let Err(invalid) = parse_member(key, value) else { return Ok(value.to_owned()) };
    let respelled = match serde_json::from_str::<String>(value.get()) {
        Ok(text) if matches!(&*text, "true" | "false") => Some(RawValue::from_string(text)),
        Ok(text) => text.trim().parse::<u64>().ok().map(|number| to_raw_value(&number)),
        Err(_) => value.get().parse::<f64>().ok().map(|_| to_raw_value(value.get())),
    };
    respelled.and_then(Result::ok).filter(|value| parse_member(key, value).is_ok()).ok_or(invalid)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(bytes: impl AsRef<[u8]>) -> Status {
        StatusReader::default().parse(bytes.as_ref()).unwrap()
    }

    fn bad_fields(status: &Status) -> String {
        Vec::from_iter(status.bad_fields.iter().map(Invalid::to_string)).join("; ")
    }

    #[test]
    fn a_bad_field_keeps_its_last_good_value_while_the_others_move_on() {
        let mut reader = StatusReader::default();
        let first = reader.parse(br#"{"players":1,"meta":{"map":"coast"}}"#).unwrap();
        for size in [3000, 100_000] {
            let grown = format!(r#"{{"players":9,"meta":{{"log":"{}"}}}}"#, "x".repeat(size));
            let status = reader.parse(grown.as_bytes()).unwrap();
            assert_eq!((status.fields.players, &status.fields.meta), (Some(9), &first.fields.meta));
            assert!(bad_fields(&status).contains("meta"), "{status:?}");
        }
        assert_eq!(reader.parse(b"{}").unwrap().fields.meta, None);
        assert_eq!(reader.parse(br#"{"meta":7}"#).unwrap().fields.meta, None);
    }

    #[test]
    fn digits_are_read_with_or_without_quotes() {
        let status = parse(r#"{"players":"9","port":" 07777","version":1.10,"name":"42"}"#);
        let strict = br#"{"players":9,"port":7777,"version":"1.10","name":"42"}"#;
        assert_eq!(status.fields, HeartbeatFields::parse(strict).unwrap());
        assert_eq!(bad_fields(&status), "");
        for players in [r#""9 players""#, r#""1,000""#, r#""-1""#, r#""""#, "true", "1.5"] {
            let status = parse(format!(r#"{{"players":{players}}}"#));
            assert!(status.fields.players.is_none() && bad_fields(&status).starts_with("players"));
        }
        assert!(HeartbeatFields::parse(br#"{"players":"9"}"#).is_err(), "the service stays strict");
    }

    #[test]
    fn text_is_read_in_any_marked_encoding_and_never_garbled() {
        let text = "\u{feff}{\"name\":\"Café\",\"players\":3}\r\n";
        let utf16: Vec<u8> = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
        assert_eq!(parse(utf16), parse(text));
        assert_eq!(parse(text).fields.name.as_deref(), Some("Café"));

        let latin1 = parse(b"{\"name\":\"Caf\xe9\",\"players\":3}");
        assert_eq!((&latin1.fields.name, latin1.fields.players), (&None, Some(3)));
        assert_eq!(bad_fields(&latin1), "the text of name must be UTF-8");
    }

    #[test]
    fn a_switch_is_a_field_and_a_misspelled_visibility_hides_the_game() {
        let status = parse(r#"{"locked":true,"unlimited":"false","visibility":"private"}"#);
        let strict = br#"{"locked":true,"unlimited":false,"visibility":"unlisted"}"#;
        assert_eq!(status.fields, HeartbeatFields::parse(strict).unwrap());
        assert!(bad_fields(&status).starts_with("visibility must be"));
    }

    #[test]
    fn an_unknown_key_is_named_whatever_its_value() {
        let status = parse(format!(r#"{{"players":3,"log":"{}"}}"#, "x".repeat(100_000)));
        assert_eq!((status.fields.players, status.fields.unknown), (Some(3), vec!["log".into()]));
    }
}
