//! Linux and macOS.
#![allow(unsafe_code)]

pub mod alarm;
pub mod alert;
pub mod boot;
pub mod child;
#[cfg(not(target_os = "macos"))]
mod confinement;
pub mod desktop;
pub mod files;
pub mod run;
pub mod shell;
pub mod socket;
pub mod spelling;
mod started;
#[cfg_attr(target_os = "macos", path = "macos.rs")]
#[cfg_attr(not(target_os = "macos"), path = "linux.rs")]
pub mod system;
