//! What the system keeps a process from doing. A process that takes its work over must be kept from it too.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::place::SeatId;

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Confinement {
    /// The user that it acts as.
    pub user: Option<u32>,
    /// The capabilities that it can never gain, a bit each.
    pub lost_capabilities: u64,
    pub traits: Vec<Trait>,
    /// In the order of mounting, so that the last one at a point counts.
    pub mounts: Vec<Mount>,
    /// The furthest of its ancestors that had just the same mounts.
    pub mounts_of: Option<SeatId>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Trait {
    /// Its mounts are not the machine's.
    OwnMounts,
    OwnProcesses,
    OwnUsers,
    NoNetwork,
    NoNewPrivileges,
    FilteredCalls,
    /// Of AppArmor, SELinux or macOS.
    Profile(String),
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Mount {
    pub point: PathBuf,
    pub kind: String,
    pub is_read_only: bool,
}

impl Mount {
    /// Mounts below these folders come and go with devices, logins and updates.
    pub fn is_lasting(&self) -> bool {
        let is_below = |folder: &&str| self.point.parent().is_some_and(|parent| parent.starts_with(folder));
        !["/proc", "/sys", "/dev", "/run", "/snap", "/media", "/var/lib/docker", "/var/lib/snapd"].iter().any(is_below)
            && !self.kind.starts_with("fuse.")
    }
}

impl Trait {
    fn describe(&self) -> String {
        match self {
            Self::OwnMounts => "mounts of its own".into(),
            Self::OwnProcesses => "a process namespace of its own".into(),
            Self::OwnUsers => "a user namespace of its own".into(),
            Self::NoNetwork => "no network".into(),
            Self::NoNewPrivileges => "a ban on new privileges".into(),
            Self::FilteredCalls => "a filter on its system calls".into(),
            Self::Profile(name) => format!("the security profile {name}"),
        }
    }
}

impl Confinement {
    /// The mount that decides what becomes of `path`.
    fn mount_of(&self, path: &Path) -> Option<&Mount> {
        let above = self.mounts.iter().filter(|mount| path.starts_with(&mount.point));
        above.max_by_key(|mount| mount.point.components().count())
    }

    /// One thing that held this process, and would not hold one that is confined as `new` is.
    pub fn missing_in(&self, new: &Self) -> Option<String> {
        let is_other_user = self.user.zip(new.user).is_some_and(|(old, new)| old != new);
        let by_trait = self.traits.iter().find(|one| **one != Trait::OwnMounts && !new.traits.contains(one));
        self.mount_missing_in(new)
            .or_else(|| is_other_user.then(|| "another user".into()))
            .or_else(|| (self.lost_capabilities & !new.lost_capabilities != 0).then(|| "fewer capabilities".into()))
            .or_else(|| by_trait.map(Trait::describe))
    }

    fn mount_missing_in(&self, new: &Self) -> Option<String> {
        // What has been mounted or unmounted since was so for both.
        let are_shared = self.mounts_of.is_some() && self.mounts_of == new.mounts_of;
        (self.traits.contains(&Trait::OwnMounts) && !are_shared).then_some(())?;
        let differs = |point: &Path| match (self.mount_of(point), new.mount_of(point)?) {
            (None, _) => Some("a root folder of its own".to_owned()),
            (Some(old), new) if old.is_read_only && !new.is_read_only => Some(format!("{} read-only", point.display())),
            // It may have been there to hide what is beneath it.
            (Some(old), new) if old.point == point && (&old.point, &old.kind) != (&new.point, &new.kind) => {
                Some(format!("a mount of its own at {}", point.display()))
            }
            _ => None,
        };
        self.mounts.iter().chain(&new.mounts).filter(|mount| mount.is_lasting()).find_map(|mount| differs(&mount.point))
    }
}
