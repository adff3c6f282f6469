//! Time as a dependency, so that code which waits can run in virtual time.

use std::time::Duration;

use crate::Time;

pub trait Clock {
    fn now(&self) -> Time;
    fn sleep(&self, duration: Duration);
}
