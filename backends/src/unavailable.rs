use std::time::Duration;

use ctxswitch_rules::{Attempt, Backend, BackendError, Delivery, Line, Probe};

/// Stands in for a backend that could not be opened, and says why to every call.
pub struct UnavailableBackend(pub BackendError);

impl Backend for UnavailableBackend {
    fn probe(&mut self, _: Duration) -> Result<Probe, BackendError> {
        Err(self.0.clone())
    }

    fn clear(&mut self, _: Attempt<'_>) -> Delivery {
        Delivery::Refused(self.0.to_string())
    }

    fn submit(&mut self, _: &Line, attempt: Attempt<'_>) -> Delivery {
        self.clear(attempt)
    }
}
