//! Getting a rig and its sessions ready for the native backend.

use std::io;
use std::time::Duration;

use ctxswitch_native::Native;
use ctxswitch_store::Store;
use ctxswitch_sys::clock;
use toml::Table;

use crate::host::Host;
use crate::site::Site;

/// Writes the config and installs ctxswitch in the rig's home, because the bridge serves only where it is installed.
pub fn install(site: &Site, config: &str) -> io::Result<()> {
    let mut config: Table = format!("backend = \"native\"\n{config}").parse().map_err(io::Error::other)?;
    // The native backend opens no tabs, so a new session would otherwise start in a real terminal.
    let new_session = config.entry("new_session").or_insert(Table::new().into()).as_table_mut();
    if let Some(new_session) = new_session.filter(|table| !table.contains_key("template")) {
        new_session.entry("launcher").or_insert("mock".into());
    }
    fs_err::write(site.config(), config.to_string())?;
    // It would run a real `claude` that it found on the PATH.
    let nowhere = site.root.join("no-programs");
    let output = site.command().args(["install", "--scope", "user"]).env("PATH", nowhere).output()?;
    match output.status.success() {
        true => Ok(()),
        false => Err(io::Error::other(format!("install failed: {}", String::from_utf8_lossy(&output.stderr)))),
    }
}

pub fn await_bridge(host: &Host) -> io::Result<()> {
    let backend = Native::new(&Store::locate(Some(host.site.state())).resolved(), host.seat);
    clock::poll(Duration::from_secs(60), || backend.seems_loaded().then_some(()))
        .ok_or_else(|| io::Error::new(io::ErrorKind::TimedOut, "the bridge did not start to listen"))
}
