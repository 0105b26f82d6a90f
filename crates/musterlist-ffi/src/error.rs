//! Numbered results, their text, and the barrier that keeps panics out of C.

use std::cell::RefCell;
use std::ffi::c_char;
use std::fmt::Display;
use std::panic::{AssertUnwindSafe, catch_unwind};

use musterlist_api::Invalid;
use musterlist_client::{Denial, Error};

use crate::output::printable;
use crate::reason::{explain, musterlist_reason};

const LONGEST_MESSAGE: usize = 2047;

/// How a call went. The numbers never change; later versions may add more.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum musterlist_result {
    /// It worked.
    Ok = 0,
    /// A pointer that is required is NULL.
    Null = 1,
    /// A text is not UTF-8.
    NotUtf8 = 2,
    /// A value breaks a rule.
    Invalid = 3,
    /// This library cannot do that: it is LAN-only, or older than the header.
    Unsupported = 4,
    /// This machine refused a socket or a thread, or has not let a thread end.
    System = 5,
    /// The service could not be reached in time, or said no.
    Service = 6,
    /// A bug in this library. Free the handle.
    Panic = 7,
    /// A player's ticket is refused.
    Denied = 8,
}

/// Why a call failed: the number that it returns, and what is kept as the thread's last error.
pub(crate) struct Failure {
    result: musterlist_result,
    reason: musterlist_reason,
    message: String,
}

pub(crate) type Result<T = ()> = std::result::Result<T, Failure>;

impl Failure {
    pub(crate) fn new(result: musterlist_result, message: impl Display) -> Self {
        let reason = match result {
            musterlist_result::Panic => musterlist_reason::Other,
            _ => musterlist_reason::Invalid,
        };
        Self { result, reason, message: message.to_string() }
    }

    pub(crate) fn invalid(message: impl Display) -> Self {
        Self::new(musterlist_result::Invalid, message)
    }
}

impl From<Invalid> for Failure {
    fn from(invalid: Invalid) -> Self {
        Self::invalid(invalid)
    }
}

impl From<Denial> for Failure {
    fn from(denial: Denial) -> Self {
        let (result, cure) = match denial {
            Denial::NotConfigured => (musterlist_result::Invalid, " (MUSTERLIST_OPTION_ADMISSION)"),
            _ => (musterlist_result::Denied, ""),
        };
        Self { result, reason: (&denial).into(), message: format!("{denial}{cure}") }
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        let result = match error {
            Error::Invalid(_) | Error::PlainHttp { .. } => musterlist_result::Invalid,
            Error::System { .. } | Error::StillRunning => musterlist_result::System,
            _ => musterlist_result::Service,
        };
        Self { result, reason: error.reason_code().into(), message: explain(&error) }
    }
}

/// It owns no memory, because a thread-local with a destructor would keep the library loaded for
/// as long as the game's thread lives.
struct LastError {
    reason: musterlist_reason,
    message: [u8; LONGEST_MESSAGE + 1],
}

impl LastError {
    fn set(&mut self, reason: musterlist_reason, message: &str) {
        let message = printable(message);
        let length = message.floor_char_boundary(LONGEST_MESSAGE);
        self.message[..length].copy_from_slice(&message.as_bytes()[..length]);
        self.message[length] = 0;
        self.reason = reason;
    }
}

thread_local! {
    #[allow(clippy::missing_const_for_thread_local, reason = "for MinGW clippy misses the `const`")]
    static LAST_ERROR: RefCell<LastError> = const {
        RefCell::new(LastError { reason: musterlist_reason::None, message: [0; _] })
    };
}

/// Why the last call that failed on this thread did, or "". The text lasts until the next one fails.
#[unsafe(no_mangle)]
pub extern "C" fn musterlist_last_error() -> *const c_char {
    LAST_ERROR.with_borrow(|last| last.message.as_ptr().cast())
}

/// The reason code that goes with musterlist_last_error().
#[unsafe(no_mangle)]
pub extern "C" fn musterlist_last_reason() -> musterlist_reason {
    LAST_ERROR.with_borrow(|last| last.reason)
}

/// Runs the body of a function that returns a result.
pub(crate) fn guard(body: impl FnOnce() -> Result) -> musterlist_result {
    let Failure { result, reason, message } = match catch_unwind(AssertUnwindSafe(body)) {
        Ok(Ok(())) => return musterlist_result::Ok,
        Ok(Err(failure)) => failure,
        Err(panic) => {
            let formatted = panic.downcast_ref::<String>().map(String::as_str);
            let cause = formatted.or(panic.downcast_ref().copied()).unwrap_or("no message");
            Failure::new(musterlist_result::Panic, format!("a bug in musterlist: {cause}"))
        }
    };
    LAST_ERROR.with_borrow_mut(|last| last.set(reason, &message));
    result
}

/// Runs the body of a function that lends something out, and gives NULL for nothing or a failure.
pub(crate) fn lend<T>(body: impl FnOnce() -> Result<Option<*const T>>) -> *const T {
    let mut lent = None;
    guard(|| {
        lent = body()?;
        Ok(())
    });
    lent.unwrap_or_default()
}

/// What a pointer that must not be NULL points to.
pub(crate) fn required<T>(pointer: Option<T>, name: &str) -> Result<T> {
    pointer.ok_or_else(|| Failure::new(musterlist_result::Null, format_args!("{name} is NULL")))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn last_error() -> String {
        // SAFETY: the text ends with NUL, and no call fails on this thread while it is copied.
        unsafe { std::ffi::CStr::from_ptr(musterlist_last_error()) }.to_str().unwrap().to_owned()
    }

    #[test]
    fn a_panic_becomes_a_result_with_its_message() {
        assert_eq!(guard(|| panic!("plain")), musterlist_result::Panic);
        assert_eq!(last_error(), "a bug in musterlist: plain");
        assert!(lend::<u8>(|| panic!("row {}\0", last_error().len())).is_null());
        assert_eq!(last_error(), "a bug in musterlist: row 26\u{fffd}");
    }

    #[test]
    fn a_long_message_is_cut_between_two_characters() {
        guard(|| Err(Failure::invalid("é".repeat(LONGEST_MESSAGE))));
        assert_eq!(last_error(), "é".repeat(LONGEST_MESSAGE / 2));
    }

    #[test]
    fn each_thread_has_its_own_last_error() {
        guard(|| required(None, "host"));
        assert_eq!(std::thread::spawn(last_error).join().unwrap(), "");
        assert_eq!(last_error(), "host is NULL");
    }
}
