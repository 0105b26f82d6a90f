//! netchan's known_hosts file: one `HOST HEXKEY` a line, and `#` comments.

use std::fmt;
use std::str::FromStr;

use musterlist_beacon::Key;

/// The entries of a known_hosts file. Nothing adds a beacon's key to them: it could be anyone's.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct KnownHosts(Vec<KnownHost>);

/// One entry of a known_hosts file.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct KnownHost {
    /// The line that it stands on, from 1.
    pub line: usize,
    /// The host as written.
    pub host: String,
    /// Its identity key.
    pub key: Key,
}

impl KnownHosts {
    /// The entries, in the file's order.
    pub fn entries(&self) -> &[KnownHost] {
        &self.0
    }

    /// The first host on file with this key.
    pub fn host_of(&self, key: &Key) -> Option<&str> {
        self.0.iter().find(|entry| entry.key == *key).map(|entry| entry.host.as_str())
    }
}

impl FromStr for KnownHosts {
    type Err = KnownHostsError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let mut entries = Vec::new();
        for (line, content) in (1..).zip(text.trim_start_matches('\u{feff}').lines()) {
            if content.trim_end().contains('\r') {
                return Err(KnownHostsError { line, problem: "lines must end with LF or CRLF" });
            }
            let mut words = content.split_whitespace().take_while(|word| !word.starts_with('#'));
            let Some(host) = words.next() else { continue };
            let (Some(key), None) = (words.next(), words.next()) else {
                return Err(KnownHostsError {
                    line,
                    problem: "expected HOST HEXKEY, or a # comment",
                });
            };
            let key = key_from_hex(key)
                .ok_or(KnownHostsError { line, problem: "the key must be 64 hex digits" })?;
            entries.push(KnownHost { line, host: host.to_owned(), key });
        }
        Ok(Self(entries))
    }
}

/// A line that is neither an entry, a comment nor blank.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct KnownHostsError {
    line: usize,
    problem: &'static str,
}

impl fmt::Display for KnownHostsError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "line {}: {}", self.line, self.problem)
    }
}

impl std::error::Error for KnownHostsError {}

/// The key that 64 hex digits of either case spell.
pub fn key_from_hex(hex: &str) -> Option<Key> {
    let digits: Vec<u32> = hex.chars().map(|c| c.to_digit(16)).collect::<Option<_>>()?;
    let digits: [u32; 64] = digits.try_into().ok()?;
    Some(std::array::from_fn(|at| (digits[2 * at] << 4 | digits[2 * at + 1]) as u8))
}

/// A key as 64 lower-case hex digits.
pub fn key_to_hex(key: &Key) -> String {
    key.map(|byte| format!("{byte:02x}")).concat()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_from_a_windows_editor_reads_like_a_clean_one() {
        let (ab, cd) = ("AB".repeat(32), "cd".repeat(32));
        let text = format!("\u{feff}attic {ab}\r\n\r\n  # old\r\n\tshed\t{cd} # new\r\nagain {ab}");
        let hosts: KnownHosts = text.parse().unwrap();
        assert_eq!(hosts.host_of(&[0xab; 32]), Some("attic"));
        assert_eq!(hosts.entries()[1], KnownHost { line: 4, host: "shed".into(), key: [0xcd; 32] });
        assert_eq!(hosts.host_of(&[0; 32]), None);
        assert_eq!(key_to_hex(&[0xcd; 32]), cd);
    }

    #[test]
    fn a_bad_line_is_named() {
        let error =
            |line: &str| format!("#\n{line}").parse::<KnownHosts>().unwrap_err().to_string();
        for key in ["ab".repeat(31), "ab".repeat(33), "+1".repeat(32), "é".repeat(32)] {
            assert_eq!(error(&format!("attic {key}")), "line 2: the key must be 64 hex digits");
        }
        assert_eq!(error("attic"), "line 2: expected HOST HEXKEY, or a # comment");
        assert_eq!(error("# old\rattic 00"), "line 2: lines must end with LF or CRLF");
    }
}
