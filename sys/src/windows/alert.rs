//! Getting the attention of a user who is not looking.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use ctxswitch_rules::Pid;

use super::run::run;

/// A toast needs a registered application, so it borrows PowerShell's. The texts come from variables, and stay text.
const TOAST: &str = r"$ErrorActionPreference = 'Stop'
$manager = [Windows.UI.Notifications.ToastNotificationManager, Windows.UI.Notifications, ContentType = WindowsRuntime]
$xml = $manager::GetTemplateContent('ToastText02')
$lines = $xml.GetElementsByTagName('text')
$lines.Item(0).InnerText = $env:CTXSWITCH_TITLE
$lines.Item(1).InnerText = $env:CTXSWITCH_TEXT
$id = '{1AC14E77-02E7-4E5D-B744-2EB1AE5198B7}\WindowsPowerShell\v1.0\powershell.exe'
$manager::CreateToastNotifier($id).Show([Windows.UI.Notifications.ToastNotification]::new($xml))";

pub fn terminal_of(_: Pid) -> Option<PathBuf> {
    None
}

pub fn on_desktop(title: &str, text: &str) -> bool {
    // Only a logon at the desktop has this variable.
    let Some(program) = crate::env::path("SESSIONNAME").and(crate::processes::which("powershell")) else {
        return false;
    };
    let mut command = Command::new(program);
    command.args(["-NoProfile", "-NonInteractive", "-Command", &TOAST.replace('\n', "; ")]);
    command.envs([("CTXSWITCH_TITLE", title), ("CTXSWITCH_TEXT", text)]);
    run(&mut command, b"", Duration::from_secs(10)).is_ok_and(|done| done.status.success())
}

pub fn ring(_: &Path) {}
