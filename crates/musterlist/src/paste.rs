//! Commands that we print for the user to paste.

use std::borrow::Cow;
use std::ffi::OsStr;
use std::fmt;

use crate::connection::DEFAULT_URL;

/// A call of this program, by the name that started it, which need not be on the PATH.
#[derive(Clone)]
pub(crate) struct Paste(Vec<String>);

impl Paste {
    pub(crate) fn new(words: &[&str]) -> Self {
        let program = std::env::args_os().next().unwrap_or_else(|| "musterlist".into());
        Self(vec![program.to_string_lossy().into()]).words(words)
    }

    pub(crate) fn words(mut self, words: &[&str]) -> Self {
        self.0.extend(words.iter().map(|&word| word.to_owned()));
        self
    }

    /// Adds `flag` if there is a `value` for it.
    pub(crate) fn option(self, flag: &str, value: Option<impl AsRef<OsStr>>) -> Self {
        match value {
            Some(value) => self.words(&[flag, &value.as_ref().to_string_lossy()]),
            None => self,
        }
    }

    /// Adds what it takes to send a token to the service at `url`.
    pub(crate) fn service(self, url: &str) -> Self {
        let is_usual = url == DEFAULT_URL && std::env::var_os("MUSTERLIST_URL").is_none();
        let is_plain = musterlist_client::Service::new(url).is_ok_and(|to| !to.is_protected());
        self.option("--url", (!is_usual).then_some(url)).words(if is_plain {
            &["--plain-http"]
        } else {
            &[]
        })
    }
}

impl fmt::Display for Paste {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&self.0.iter().map(|word| quoted(word)).collect::<Vec<_>>().join(" "))
    }
}

/// `word` as one argument in this platform's shell.
pub(crate) fn quoted(word: &str) -> Cow<'_, str> {
    let is_plain =
        |c: char| c.is_ascii_alphanumeric() || "-_./:".contains(c) || cfg!(windows) && c == '\\';
    if !word.is_empty() && word.chars().all(is_plain) {
        word.into()
    } else if cfg!(windows) {
        format!("\"{word}\"").into()
    } else {
        format!("'{}'", word.replace('\'', r"'\''")).into()
    }
}
