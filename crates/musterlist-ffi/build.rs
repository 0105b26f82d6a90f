//! Makes the shared library fit to ship beside a game.

fn main() {
    let flags: &[&str] = match std::env::var("CARGO_CFG_TARGET_OS").as_deref() {
        Ok("linux" | "android" | "freebsd") => &["-soname,libmusterlist.so"],
        Ok("macos") => &["-install_name,@rpath/libmusterlist.dylib"],
        _ => &[],
    };
    for flag in flags {
        println!("cargo::rustc-link-arg-cdylib=-Wl,{flag}");
    }
    println!("cargo::rerun-if-changed=build.rs");
}
