//! What `install --scope team` writes. The file is committed, so it is the same for every user and every machine.

/// The binary, as the PATH finds it.
pub const PROGRAM: &str = "ctxswitch";
/// The default state folder, below the home folder.
pub const STATE_DIR: &str = ".local/state/ctxswitch";
/// A hook's line for the shell begins with this. It does nothing, silently, for a teammate who has no ctxswitch.
/// PowerShell knows no `\"`, so there the string ends early, and the line at the first `exit 0`.
pub(super) const GUARD: &str = r#"set "\"; exit 0 #"; hash ctxswitch 2>&- || exit 0; exec ctxswitch "#;

/// They never vary, so a teammate who has no receipt can take them out again.
pub fn rules() -> Vec<String> {
    ["request", "ack", "recall", "task", "checkin"].map(|name| format!("Bash({PROGRAM} {name} *)")).into()
}
