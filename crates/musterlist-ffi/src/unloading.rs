//! Lets an engine unload the library when that is safe, and keeps it from doing so when it is not.

use musterlist_client::Error;

use crate::error::Result;

/// Passes on the result of a shutdown, and stays loaded if that has left a thread.
pub(crate) fn checked(shutdown: std::result::Result<(), Error>) -> Result {
    if shutdown == Err(Error::StillRunning) {
        stay_loaded();
    }
    Ok(shutdown?)
}

/// Keeps the library's code mapped until the process ends, for a thread that has outlived its
/// handle. If the library is part of the program there is nothing to keep, and failing is harmless.
#[cfg(unix)]
pub(crate) fn stay_loaded() {
    let mut found = std::mem::MaybeUninit::<libc::Dl_info>::zeroed();
    // SAFETY: `dladdr` fills `found` if it succeeds, and the name there is that of a file which is
    // loaded, since this code is in it. `RTLD_NOLOAD` runs no other file's code.
    unsafe {
        if libc::dladdr(stay_loaded as *const _, found.as_mut_ptr()) != 0 {
            // The reference that this takes is never given back.
            let flags = libc::RTLD_LAZY | libc::RTLD_NOLOAD | libc::RTLD_NODELETE;
            libc::dlopen(found.assume_init().dli_fname, flags);
        }
    }
}

/// Keeps the library's code mapped until the process ends, for a thread that has outlived its handle.
#[cfg(windows)]
pub(crate) fn stay_loaded() {
    use windows_sys::Win32::System::LibraryLoader::{
        GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS, GET_MODULE_HANDLE_EX_FLAG_PIN, GetModuleHandleExW,
    };
    let flags = GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS | GET_MODULE_HANDLE_EX_FLAG_PIN;
    let mut module = std::ptr::null_mut();
    // SAFETY: with these flags the name is any address in the module, and is not read.
    unsafe { GetModuleHandleExW(flags, stay_loaded as *const _, &mut module) };
}

/// Runs `start`, which makes threads, on a thread that has ended when this returns.
///
/// Rust gives each thread that makes another a thread-local with a destructor, and glibc does not
/// unload a library while one of its destructors is pending. So the game's thread must make none,
/// and this one cannot come from `std::thread`.
#[cfg(all(target_os = "linux", target_env = "gnu"))]
pub(crate) fn off_thread<T: Send>(start: impl FnOnce() -> T + Send) -> T {
    use std::ffi::c_void;
    use std::mem::MaybeUninit;
    use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
    use std::ptr;

    extern "C" fn enter(job: *mut c_void) -> *mut c_void {
        // SAFETY: it is the `job` below, which its owner leaves alone until this thread has ended.
        let job = unsafe { &mut *job.cast::<&mut (dyn FnMut() + Send)>() };
        job();
        ptr::null_mut()
    }

    if are_keys_scarce() {
        stay_loaded();
    }
    let mut start = Some(start);
    let mut outcome = None;
    let mut job: &mut (dyn FnMut() + Send) =
        &mut || outcome = start.take().map(|start| catch_unwind(AssertUnwindSafe(start)));
    let mut thread = MaybeUninit::uninit();
    // SAFETY: `job` is `Send` and does not unwind, and the thread is joined before `job` is used
    // again. `thread` is set if it was made.
    let was_made = unsafe {
        libc::pthread_create(thread.as_mut_ptr(), ptr::null(), enter, (&raw mut job).cast()) == 0
            && libc::pthread_join(thread.assume_init(), ptr::null_mut()) == 0
    };
    if !was_made {
        // Then `start` will not get its own threads either, and it knows how to say so.
        job();
    }
    outcome.expect("the job has run once").unwrap_or_else(|panic| resume_unwind(panic))
}

/// Whether half of glibc's 1,024 thread-specific keys are taken. Each load of the library takes one
/// that Rust never gives back, and Rust aborts the process when none is left. So after some hundreds
/// of reloads it is better to stay.
#[cfg(all(target_os = "linux", target_env = "gnu"))]
fn are_keys_scarce() -> bool {
    const HALF: libc::pthread_key_t = 512;
    // glibc gives the lowest key that is free. Rust never keeps key 0, so the second one tells.
    let keys = [(); 2].map(|()| {
        let mut key = 0;
        // SAFETY: `key` is a place for the key, which has no destructor.
        (unsafe { libc::pthread_key_create(&mut key, None) } == 0).then_some(key)
    });
    for key in keys.into_iter().flatten() {
        // SAFETY: the key is ours, and was never used.
        unsafe { libc::pthread_key_delete(key) };
    }
    keys[1].is_none_or(|key| key >= HALF)
}

/// Runs `start`. Only glibc needs it kept off the game's thread.
#[cfg(not(all(target_os = "linux", target_env = "gnu")))]
pub(crate) fn off_thread<T: Send>(start: impl FnOnce() -> T + Send) -> T {
    start()
}
