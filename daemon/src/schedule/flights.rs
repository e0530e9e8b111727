//! The runs in flight, so that an identical run can wait and then find the result in the cache.
//!
//! A run is in flight only once it has a core. So nobody waits for one that is itself queued
//! behind a batch.

use std::collections::HashMap;

use blake3::Hash;
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

use super::Class;

/// A run's key, and whether it is at idle priority.
type FlightKey = (Hash, bool);

#[derive(Default)]
pub struct Flights(Mutex<HashMap<FlightKey, CancellationToken>>);

/// Marks a run as in flight until it is dropped.
pub struct Flight<'a>(&'a Flights, FlightKey);

impl Flights {
    /// Fails, with a future for its end, if the same run is in flight. One at idle priority could
    /// starve, so only other background work waits for it.
    pub fn begin(&self, key: Hash, class: Class) -> Result<Flight<'_>, impl Future + use<>> {
        let (mut flights, own) = (self.0.lock(), (key, class == Class::Background));
        if let Some(other) = flights.get(&(key, false)).or(flights.get(&own)) {
            return Err(other.clone().cancelled_owned());
        }
        flights.insert(own, CancellationToken::new());
        Ok(Flight(self, own))
    }
}

impl Drop for Flight<'_> {
    fn drop(&mut self) {
        self.0.0.lock().remove(&self.1).inspect(CancellationToken::cancel);
    }
}
