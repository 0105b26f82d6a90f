//! Numbered results, their text, and the barrier that keeps panics out of C.

use std::cell::RefCell;
use std::ffi::{CString, c_char};
use std::fmt::Display;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::ptr;

use musterlist_api::Invalid;
use musterlist_client::Error;

use crate::output::c_string;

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
    /// This machine refused a socket or a thread.
    System = 5,
    /// The service could not be reached in time, or said no.
    Service = 6,
    /// A bug in this library. Free the handle.
    Panic = 7,
}

/// Why a call failed: the number that it returns, and the text for `musterlist_last_error`.
pub(crate) struct Failure {
    result: musterlist_result,
    message: String,
}

pub(crate) type Result<T = ()> = std::result::Result<T, Failure>;

impl Failure {
    pub(crate) fn new(result: musterlist_result, message: impl Display) -> Self {
        Self { result, message: message.to_string() }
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

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        match error {
            Error::Invalid(invalid) => invalid.into(),
            Error::PlainHttp { url } => Self::invalid(format_args!(
                "{url} is plain HTTP, on which others can read the token: use https://, or \
                 MUSTERLIST_OPTION_PLAIN_HTTP on a network that you trust"
            )),
            Error::System { .. } => Self::new(musterlist_result::System, error),
            _ => Self::new(musterlist_result::Service, error),
        }
    }
}

thread_local! {
    static LAST_ERROR: RefCell<CString> = RefCell::default();
}

/// Why the last call that failed on this thread did, or "". The text lasts until the next one fails.
#[unsafe(no_mangle)]
pub extern "C" fn musterlist_last_error() -> *const c_char {
    LAST_ERROR.try_with(|last| last.borrow().as_ptr()).unwrap_or(c"".as_ptr())
}

/// Runs the body of a function that returns a result.
pub(crate) fn guard(body: impl FnOnce() -> Result) -> musterlist_result {
    let Failure { result, message } = match catch_unwind(AssertUnwindSafe(body)) {
        Ok(Ok(())) => return musterlist_result::Ok,
        Ok(Err(failure)) => failure,
        Err(panic) => {
            let formatted = panic.downcast_ref::<String>().map(String::as_str);
            let cause = formatted.or(panic.downcast_ref().copied()).unwrap_or("no message");
            Failure::new(musterlist_result::Panic, format!("a bug in musterlist: {cause}"))
        }
    };
    // The thread-local is gone if a destructor calls us while its thread ends.
    let _ = LAST_ERROR.try_with(|last| last.replace(c_string(&message)));
    result
}

/// Runs the body of a function that lends something out, and gives NULL for nothing or a failure.
pub(crate) fn lend<T>(body: impl FnOnce() -> Result<Option<*const T>>) -> *const T {
    let mut lent = None;
    guard(|| {
        lent = body()?;
        Ok(())
    });
    lent.unwrap_or(ptr::null())
}

/// What a pointer that must not be NULL points to.
pub(crate) fn required<T>(pointer: Option<T>, name: &str) -> Result<T> {
    pointer.ok_or_else(|| Failure::new(musterlist_result::Null, format_args!("{name} is NULL")))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn last_error() -> String {
        LAST_ERROR.with_borrow(|last| last.to_str().unwrap().to_owned())
    }

    #[test]
    fn a_panic_becomes_a_result_with_its_message() {
        assert_eq!(guard(|| panic!("plain")), musterlist_result::Panic);
        assert_eq!(last_error(), "a bug in musterlist: plain");
        assert!(lend::<u8>(|| panic!("row {}\0", last_error().len())).is_null());
        assert_eq!(last_error(), "a bug in musterlist: row 26\u{fffd}");
    }

    #[test]
    fn each_thread_has_its_own_last_error() {
        guard(|| required(None, "host"));
        assert_eq!(std::thread::spawn(last_error).join().unwrap(), "");
        assert_eq!(last_error(), "host is NULL");
    }
}
