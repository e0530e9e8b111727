//! Lets identical runs take turns, so that all but the first find the result in the cache.

use std::collections::HashMap;
use std::sync::Arc;

use blake3::Hash;
use parking_lot::Mutex;
use tokio::sync::{Mutex as Turnstile, OwnedMutexGuard, watch};

#[derive(Default)]
pub struct Flights {
    flights: Mutex<HashMap<Hash, Arc<Flight>>>,
}

struct Flight {
    turnstile: Arc<Turnstile<()>>,
    /// How many members someone is waiting for.
    urgent: watch::Sender<usize>,
}

/// An interest in one run.
pub struct Member<'a> {
    flights: &'a Flights,
    key: Hash,
    flight: Option<Arc<Flight>>,
    is_urgent: bool,
}

impl Flights {
    pub fn join(&self, key: Hash, is_urgent: bool) -> Member<'_> {
        let new = || Arc::new(Flight { turnstile: Arc::default(), urgent: watch::Sender::new(0) });
        let flight = self.flights.lock().entry(key).or_insert_with(new).clone();
        flight.urgent.send_modify(|urgent| *urgent += usize::from(is_urgent));
        Member { flights: self, key, flight: Some(flight), is_urgent }
    }
}

impl Member<'_> {
    fn flight(&self) -> &Flight {
        self.flight.as_ref().expect("set until the member is dropped")
    }

    pub async fn turn(&self) -> OwnedMutexGuard<()> {
        if !self.is_urgent {
            _ = self.flight().urgent.subscribe().wait_for(|&urgent| urgent == 0).await;
        }
        self.flight().turnstile.clone().lock_owned().await
    }

    /// Resolves when a background member must step aside: at idle priority it could starve the other.
    pub async fn displaced(&self) {
        _ = self
            .flight()
            .urgent
            .subscribe()
            .wait_for(|&urgent| urgent > 0 && !self.is_urgent)
            .await;
    }
}

impl Drop for Member<'_> {
    fn drop(&mut self) {
        self.flight().urgent.send_modify(|urgent| *urgent -= usize::from(self.is_urgent));
        let mut flights = self.flights.flights.lock();
        self.flight = None;
        if flights.get(&self.key).is_some_and(|flight| Arc::strong_count(flight) == 1) {
            flights.remove(&self.key);
        }
    }
}
