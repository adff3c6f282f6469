//! A hook's time goes to starting the process, so the binary is linked to start quickly. `docs/performance.md` has
//! the figures.

#[allow(clippy::disallowed_methods)]
fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    if std::env::var("TARGET").is_ok_and(|target| target.ends_with("-linux-gnu")) {
        // At a fixed address there are no relocations to apply, and their pages are never touched.
        println!("cargo::rustc-link-arg-bins=-no-pie");
        // With the unwinder inside, libc is the only library to load.
        println!("cargo::rustc-link-lib=static:-bundle,+whole-archive=gcc_eh");
    }
}
