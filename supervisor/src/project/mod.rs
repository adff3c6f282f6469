//! The user's project: its repository, its files and its task list.

pub mod commits;
pub mod fingerprint;
pub mod git;
pub mod tasks;
