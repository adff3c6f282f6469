//! All that differs by operating system: processes, clocks, locks, private files and local sockets. Internal to
//! ctxswitch: any release can change it.

pub mod alarm;
pub mod alert;
pub mod boot;
pub mod checkout;
pub mod clock;
pub mod env;
pub mod file;
pub mod os;
pub mod undo;
