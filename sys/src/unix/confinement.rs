//! How Linux confines a process, as `/proc` shows it.

use std::path::PathBuf;

use ctxswitch_rules::Pid;
use ctxswitch_rules::confinement::{Confinement, Mount, Trait};

use crate::processes::{lineage, seat_of};
/// The kernel gives the machine's own namespaces these numbers.
const FIRST_NAMESPACES: [(&str, &str, Trait); 2] =
    [("pid", "pid:[4026531836]", Trait::OwnProcesses), ("user", "user:[4026531837]", Trait::OwnUsers)];
/// Every network namespace can have these, and they lead nowhere.
const IDLE_DEVICES: [&str; 10] =
    ["lo", "tunl0", "sit0", "gre0", "gretap0", "erspan0", "ip_vti0", "ip6_vti0", "ip6tnl0", "ip6gre0"];

fn read(pid: Pid, name: &str) -> Option<String> {
    std::fs::read(format!("/proc/{pid}/{name}")).ok().map(|bytes| String::from_utf8_lossy(&bytes).into())
}

fn mounts(pid: Pid) -> Vec<Mount> {
    let mount = |line: &str| {
        let (own, of_system) = line.split_once(" - ")?;
        let mut fields = own.split(' ').skip(4);
        let (point, options) = (PathBuf::from(fields.next()?), fields.next()?);
        Some(Mount { point, kind: of_system.split(' ').next()?.into(), is_read_only: options.starts_with("ro") })
    };
    read(pid, "mountinfo").unwrap_or_default().lines().filter_map(mount).filter(Mount::is_lasting).collect()
}

/// `None` if the process has gone.
pub fn confinement(pid: Pid) -> Option<Confinement> {
    let status = read(pid, "status")?;
    let field = |name: &str| status.lines().find_map(|line| line.strip_prefix(name)?.split_whitespace().next());
    let bits = |name| field(name).and_then(|hex| u64::from_str_radix(hex, 16).ok()).unwrap_or(u64::MAX);
    let user = field("Uid:").and_then(|id| id.parse().ok());
    // Another user has no capabilities in effect, confined or not.
    let lost_capabilities = !bits("CapBnd:") | if user == Some(0) { !bits("CapEff:") } else { 0 };

    let is_own = |(kind, first, _): &(&str, &str, Trait)| {
        std::fs::read_link(format!("/proc/{pid}/ns/{kind}")).is_ok_and(|link| link.as_os_str() != *first)
    };
    let mut traits = Vec::from_iter(FIRST_NAMESPACES.into_iter().filter(is_own).map(|(.., own)| own));
    let (own, of_machine) = (mounts(pid), mounts(Pid(1)));
    let mounts_of = lineage(pid).skip(1).take_while(|ancestor| mounts(*ancestor) == own).last().and_then(seat_of);
    // Within a namespace of processes, the first one is not the machine's.
    let has_own_mounts = !traits.is_empty() || (!of_machine.is_empty() && own != of_machine);
    let devices = read(pid, "net/dev")?;
    let has_network =
        devices.lines().filter_map(|line| line.split_once(':')).any(|(name, _)| !IDLE_DEVICES.contains(&name.trim()));
    let label = read(pid, "attr/current").unwrap_or_default().trim_end_matches(['\0', '\n']).to_owned();
    let is_enforced = label.ends_with("(enforce)") || (label.contains("_t:") && !label.contains("unconfined"));
    // SELinux gives each container categories of its own, after the first three fields.
    let profile = Vec::from_iter(label.split(':').take(3)).join(":");
    let found = [
        (has_own_mounts, Trait::OwnMounts),
        (!has_network, Trait::NoNetwork),
        (field("NoNewPrivs:") == Some("1"), Trait::NoNewPrivileges),
        (field("Seccomp:").is_some_and(|mode| mode != "0"), Trait::FilteredCalls),
        (is_enforced, Trait::Profile(profile)),
    ];
    traits.extend(found.into_iter().filter_map(|(holds, one)| holds.then_some(one)));
    Some(Confinement { user, lost_capabilities, traits, mounts: own, mounts_of })
}
