//! Keeps alive what we lend to C.

use std::any::Any;
use std::borrow::Cow;
use std::collections::VecDeque;
use std::ffi::{CString, c_char};
use std::fmt::Display;
use std::ptr;

const MOST_LOG_LINES: usize = 64;

/// `text` with no NUL and no terminal escapes.
pub(crate) fn printable(text: &str) -> Cow<'_, str> {
    if text.contains(char::is_control) {
        text.replace(char::is_control, "\u{fffd}").into()
    } else {
        text.into()
    }
}

pub(crate) fn c_string(text: &str) -> CString {
    CString::new(&*printable(text)).unwrap_or_default()
}

/// Texts, arrays and structs, which stay where they are until this is dropped.
#[derive(Default)]
pub(crate) struct Arena {
    /// None of these ever grows past its capacity, so none moves its bytes.
    full: Vec<Vec<u8>>,
    current: Vec<u8>,
    structs: Vec<Box<dyn Any>>,
}

impl Arena {
    const LARGEST_BLOCK: usize = 64 << 10;

    pub(crate) fn text(&mut self, text: &str) -> *const c_char {
        self.bytes(printable(text).as_bytes()).cast()
    }

    pub(crate) fn optional(&mut self, text: Option<&str>) -> *const c_char {
        text.map_or(ptr::null(), |text| self.text(text))
    }

    /// The copy has a NUL after it.
    pub(crate) fn bytes(&mut self, bytes: &[u8]) -> *const u8 {
        if self.current.capacity() - self.current.len() <= bytes.len() {
            let doubled = (2 * self.current.capacity()).clamp(256, Self::LARGEST_BLOCK);
            let block = Vec::with_capacity(doubled.max(bytes.len() + 1));
            self.full.push(std::mem::replace(&mut self.current, block));
        }
        let start = self.current.len();
        self.current.extend_from_slice(bytes);
        self.current.push(0);
        self.current.as_ptr().wrapping_add(start)
    }

    pub(crate) fn array<T: 'static>(&mut self, items: Vec<T>) -> *const T {
        let start = items.as_ptr();
        self.structs.push(Box::new(items));
        start
    }

    pub(crate) fn keep<T: 'static>(&mut self, value: T) -> *const T {
        ptr::from_ref(&**self.structs.push_mut(Box::new(value))).cast()
    }
}

/// The latest lines for the game's log, which it need never read.
#[derive(Default)]
pub(crate) struct Log {
    lines: VecDeque<CString>,
    lent: Option<CString>,
}

impl Log {
    pub(crate) fn push(&mut self, line: impl Display) {
        if self.lines.len() == MOST_LOG_LINES {
            self.lines.pop_front();
        }
        self.lines.push_back(c_string(&line.to_string()));
    }

    pub(crate) fn next(&mut self) -> Option<*const c_char> {
        self.lent = self.lines.pop_front();
        self.lent.as_ref().map(|line| line.as_ptr())
    }
}

#[cfg(test)]
mod tests {
    use std::ffi::CStr;

    use super::*;

    #[test]
    fn texts_stay_put_while_the_arena_grows() {
        let mut arena = Arena::default();
        let texts: Vec<String> = (0..600).chain([70_000, 0]).map(|n| "x".repeat(n)).collect();
        let lent: Vec<_> = texts.iter().map(|text| arena.text(text)).collect();
        for (text, lent) in texts.iter().zip(lent) {
            // SAFETY: the arena is alive.
            assert_eq!(unsafe { CStr::from_ptr(lent) }.to_bytes(), text.as_bytes());
        }
    }

    #[test]
    fn a_log_that_nobody_reads_keeps_its_latest_lines() {
        let mut log = Log::default();
        (0..1000).for_each(|line| log.push(line));
        assert_eq!((log.lines.len(), &*log.lines[0]), (MOST_LOG_LINES, c"936"));
    }
}
