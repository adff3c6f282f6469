//! `SESSION_STATE.md`: the handoff, with the digest of the conversation after it.

use std::io;
use std::path::Path;

use ctxswitch_core::error::optional;
use ctxswitch_core::reset::Launch;
use ctxswitch_core::{text, texts};
use ctxswitch_store::Folder;
use ctxswitch_sys::file;

use crate::git;

const NAME: &str = "SESSION_STATE.md";

pub fn write(launch: &Launch, folder: &Folder) -> io::Result<()> {
    let digest = optional(fs_err::read_to_string(folder.digest()))?.unwrap_or_default();
    let state = fs_err::read_to_string(folder.handoff())? + texts::HANDOFF_DIGEST + &text::prefixed("| ", &digest);
    // It holds prompts, so it is ignored before it exists.
    ignore(&launch.project)?;
    file::write_atomic(&launch.project.join(".ctxswitch/.gitignore"), b"*\n")?;
    file::write_atomic(&launch.state_copy(), state.as_bytes())?;
    if git::may_commit(&launch.project, NAME) {
        return Ok(());
    }
    let shared = launch.project.join(NAME);
    if let Some(theirs) = optional(fs_err::read(&shared))?.filter(|bytes| !bytes.starts_with(b"# Handoff ")) {
        file::write_atomic(&launch.project.join(format!(".ctxswitch/replaced-{}-{NAME}", launch.session)), &theirs)?;
    }
    file::write_atomic(&shared, state.as_bytes())
}

fn ignore(project: &Path) -> io::Result<()> {
    use std::io::Write;
    let file = project.join(".gitignore");
    let rules = String::from_utf8_lossy(&optional(fs_err::read(&file))?.unwrap_or_default()).into_owned();
    // git does not follow a linked .gitignore, and neither do we.
    if file.is_symlink() || rules.lines().any(|rule| rule.trim_start_matches([text::BOM, '/']).trim_end() == NAME) {
        return Ok(());
    }
    let newline = if rules.contains("\r\n") { "\r\n" } else { "\n" };
    let lead = if rules.is_empty() || rules.ends_with('\n') { "" } else { newline };
    fs_err::OpenOptions::new()
        .create(true)
        .append(true)
        .open(file)?
        .write_all(format!("{lead}{NAME}{newline}").as_bytes())
}
