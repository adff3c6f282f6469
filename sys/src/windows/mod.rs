//! Windows.
#![allow(unsafe_code)]

pub mod alarm;
pub mod alert;
mod api;
pub mod boot;
pub mod child;
mod console;
pub mod desktop;
pub mod files;
pub mod run;
mod security;
pub mod shell;
pub mod socket;
pub mod spelling;
pub mod system;
