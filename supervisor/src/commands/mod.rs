//! What the commands need beyond the driver: finding their session, waiting for the supervisor, and summing a chain up.

pub mod attach;
pub mod manual;
pub mod now;
pub mod recover;
pub mod speak;
pub mod summary;
