//! Reads what C hands us: texts, bytes, socket addresses, and structs that can grow.
//!
//! The safety rule of every function here is the header's: a pointer is NULL, or points to what
//! its type and its length say, and nobody changes that during the call.

use std::ffi::{CStr, c_char};
use std::mem::MaybeUninit;
use std::net::SocketAddr;
use std::str::FromStr;
use std::{ptr, slice};

use musterlist_api::Invalid;
use socket2::{SockAddr, SockAddrStorage};

use crate::error::{Failure, Result, musterlist_result, required};

/// Far above any struct of ours, so that a `size` that was never set is likely to be caught.
const LARGEST_STRUCT: usize = 4096;
const SOCKADDR_IN: usize = 16;
const SOCKADDR_IN6: usize = 28;

/// The system's `struct sockaddr`.
pub enum sockaddr {}

/// Where a constructor puts its handle.
pub(crate) type OutHandle<'a, T> = Option<&'a mut MaybeUninit<Option<Box<T>>>>;

/// A `repr(C)` struct that starts with its `size`.
///
/// # Safety
/// Any bytes must be a value of it. It must end without padding, or a field that is added later
/// would read what older games left there.
pub(crate) unsafe trait Growable: Sized {
    const NAME: &str;
}

/// The size of the caller's `T`, whose header may be older or newer than ours.
unsafe fn size_of_theirs<T: Growable>(theirs: *const T) -> Result<usize> {
    // SAFETY: every version of the struct starts with its size.
    let size = *required(unsafe { theirs.cast::<usize>().as_ref() }, T::NAME)?;
    if size == 0 || size > LARGEST_STRUCT || !size.is_multiple_of(align_of::<T>()) {
        return Err(Failure::invalid(format_args!("{0}.size must be sizeof {0}", T::NAME)));
    }
    Ok(size)
}

/// Copies the caller's struct. Fields that it lacks are zero, and those that we lack must be.
pub(crate) unsafe fn read<T: Growable>(theirs: *const T) -> Result<T> {
    // SAFETY: the struct has as many bytes as it says, and any bytes are a `T`.
    let (ours, unknown) = unsafe {
        let size = size_of_theirs(theirs)?;
        let theirs = theirs.cast::<u8>();
        let known = size.min(size_of::<T>());
        let mut ours = MaybeUninit::<T>::zeroed();
        ptr::copy_nonoverlapping(theirs, ours.as_mut_ptr().cast(), known);
        (ours.assume_init(), slice::from_raw_parts(theirs.add(known), size - known))
    };
    if unknown.iter().any(|&byte| byte != 0) {
        let message = format_args!("{} sets a field that needs a newer library", T::NAME);
        return Err(Failure::new(musterlist_result::Unsupported, message));
    }
    Ok(ours)
}

/// Fills as much of the caller's struct as it has, and keeps its `size`.
pub(crate) unsafe fn write<T: Growable>(theirs: *mut T, ours: &T) -> Result {
    // SAFETY: no more bytes are written than the struct says it has, or read than ours has.
    unsafe {
        let size = size_of_theirs(theirs)?;
        let from = ptr::from_ref(ours).cast::<u8>();
        let to = theirs.cast::<u8>();
        to.write_bytes(0, size);
        ptr::copy_nonoverlapping(from, to, size.min(size_of::<T>()));
        theirs.cast::<usize>().write(size);
    }
    Ok(())
}

/// Gives C a new handle, or NULL if making it fails.
pub(crate) fn construct<T>(out: OutHandle<'_, T>, make: impl FnOnce() -> Result<T>) -> Result {
    let out = required(out, "out")?.write(None);
    *out = Some(Box::new(make()?));
    Ok(())
}

pub(crate) unsafe fn text<'a>(text: *const c_char, name: &str) -> Result<Option<&'a str>> {
    // SAFETY: a text that is not NULL ends with NUL.
    let text = (!text.is_null()).then(|| unsafe { CStr::from_ptr(text) });
    text.map(|text| utf8(text, name)).transpose()
}

pub(crate) fn utf8<'a>(text: &'a CStr, name: &str) -> Result<&'a str> {
    text.to_str().map_err(|error| {
        let message = format_args!("{name} is not UTF-8 from byte {}", error.valid_up_to());
        Failure::new(musterlist_result::NotUtf8, message)
    })
}

pub(crate) fn parsed<T: FromStr>(text: &str, name: &str, wanted: &str) -> Result<T> {
    text.parse().map_err(|_| not_a(wanted, text, name))
}

/// Parses a value that has a rule to tell. The text is not repeated, since it may be a secret.
pub(crate) fn checked<T: FromStr<Err = Invalid>>(
    text: Option<&str>,
    field: &'static str,
) -> Result<Option<T>> {
    let parsed = text.map(str::parse).transpose();
    Ok(parsed.map_err(|invalid| Invalid { field, ..invalid })?)
}

/// An option that we do not know may matter, so it must not be skipped in silence.
pub(crate) fn require_known(
    options: u32,
    known: impl IntoIterator<Item = u32>,
    name: &str,
) -> Result {
    let unknown = options & !known.into_iter().sum::<u32>();
    if unknown != 0 {
        let message = format_args!("{name} has unknown bits: {unknown:#x}");
        return Err(Failure::new(musterlist_result::Unsupported, message));
    }
    Ok(())
}

pub(crate) fn not_a(wanted: &str, text: &str, name: &str) -> Failure {
    Failure::invalid(format_args!("{name} has {text:?}, which is not {wanted}"))
}

/// The items of a list that is written with commas or spaces.
pub(crate) fn items(list: Option<&str>) -> impl Iterator<Item = &str> {
    list.unwrap_or_default().split(',').flat_map(str::split_whitespace)
}

pub(crate) unsafe fn bytes<'a>(start: *const u8, length: usize, name: &str) -> Result<&'a [u8]> {
    if length == 0 {
        return Ok(&[]);
    }
    required((!start.is_null()).then_some(()), name)?;
    if isize::try_from(length).is_err() {
        return Err(Failure::invalid(format_args!("the length of {name} is negative")));
    }
    // SAFETY: it is not NULL, so it has `length` bytes.
    Ok(unsafe { slice::from_raw_parts(start, length) })
}

pub(crate) unsafe fn source(address: *const sockaddr, length: usize) -> Result<SocketAddr> {
    required((!address.is_null()).then_some(()), "source")?;
    let mut storage = SockAddrStorage::zeroed();
    let length = length.min(SOCKADDR_IN6);
    // SAFETY: `length` bytes are there and fit the storage, whose rest is zero. Only the IP
    // families are read from it, and those hold nothing but numbers.
    let address = unsafe {
        ptr::copy_nonoverlapping(address.cast::<u8>(), (&raw mut storage).cast(), length);
        SockAddr::new(storage, length as _).as_socket()
    };
    address
        .filter(|address| length >= if address.is_ipv4() { SOCKADDR_IN } else { SOCKADDR_IN6 })
        .ok_or_else(|| Failure::invalid("source must be a whole sockaddr_in or sockaddr_in6"))
}
