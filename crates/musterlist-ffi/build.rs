//! Makes the shared library fit to ship beside a game.

fn main() {
    let flags: &[&str] = match std::env::var("CARGO_CFG_TARGET_OS").as_deref() {
        // A worker thread may outlive its handle, so `dlclose` must not unmap its code.
        Ok("linux" | "android" | "freebsd") => &["-soname,libmusterlist.so", "-z,nodelete"],
        Ok("macos") => &["-install_name,@rpath/libmusterlist.dylib"],
        _ => &[],
    };
    for flag in flags {
        println!("cargo::rustc-link-arg-cdylib=-Wl,{flag}");
    }
    println!("cargo::rerun-if-changed=build.rs");
}
