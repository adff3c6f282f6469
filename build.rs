//! A hook's time goes to starting the process, so the binary is linked to start quickly. `docs/performance.md` has
//! the figures.
#![allow(clippy::disallowed_methods)]

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs, io};

/// The functions that a hook runs. `tests/bench hot-functions` writes it, and a stale one costs only time.
const HOT_FUNCTIONS: &str = include_str!("cli/hot-functions.txt");

fn main() -> io::Result<()> {
    println!("cargo::rerun-if-changed=build.rs");
    let target = env::var("TARGET").unwrap_or_default();
    if !target.ends_with("-linux-gnu") {
        return Ok(());
    }
    // At a fixed address there are no relocations to apply, and their pages are never touched.
    println!("cargo::rustc-link-arg-bins=-no-pie");
    // With the unwinder inside, libc is the only library to load.
    println!("cargo::rustc-link-lib=static:-bundle,+whole-archive=gcc_eh");
    if env::var("PROFILE").is_ok_and(|profile| profile == "release") {
        let out = PathBuf::from(env::var_os("OUT_DIR").unwrap_or_default());
        let script = out.join("hot.ld");
        fs::write(&script, layout())?;
        let argument = format!("-T{}", script.display());
        if linker_takes(&argument, &target, &out)? {
            println!("cargo::rustc-link-arg-bins={argument}");
        }
    }
    Ok(())
}

/// The kernel maps code 64 KiB at a time, so functions that are scattered bring in most of the binary.
fn layout() -> String {
    let place = |name| format!("*(.text.{name} .text.unlikely.{name})\n");
    let functions: String = HOT_FUNCTIONS.lines().map(place).collect();
    format!("SECTIONS {{ .text.hot : {{ *crt*.o(.text) *(.text.main)\n{functions}}} }} INSERT AFTER .text;\n")
}

/// GNU ld and lld do. gold and mold do not.
fn linker_takes(argument: &str, target: &str, out: &Path) -> io::Result<bool> {
    let source = out.join("probe.rs");
    fs::write(&source, "fn main() {}")?;
    let mut rustc = Command::new(env::var_os("RUSTC").unwrap_or("rustc".into()));
    rustc.arg(source).args(["--target", target, &format!("-Clink-arg={argument}"), "--out-dir"]).arg(out);
    rustc.args(env::var("RUSTC_LINKER").map(|linker| format!("-Clinker={linker}")));
    rustc.args(env::var("CARGO_ENCODED_RUSTFLAGS").unwrap_or_default().split_terminator('\x1f'));
    Ok(rustc.output()?.status.success())
}
