//! Prometheus metrics, on a port of their own.

use std::net::SocketAddr;

use axum::extract::State;
use axum::http::{StatusCode, header};
use axum::response::IntoResponse;
use prometheus_client::metrics::{counter::Counter, family::Family, gauge::Gauge};
use prometheus_client::registry::Registry;
use tokio::net::TcpListener;
use tonic::{Code, Status};

use super::Cache;
use crate::Error;

const CONTENT_TYPE: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

/// What the server has done since it started.
#[derive(Default)]
pub struct Metrics {
    calls: Family<[(&'static str, String); 2], Counter>,
    /// Blob bytes accepted.
    pub received_bytes: Counter,
    /// Blob bytes served.
    pub sent_bytes: Counter,
}

impl Metrics {
    /// Counts one finished call.
    pub fn count_call(&self, method: &str, code: Code) {
        self.calls.get_or_create(&[("method", method.into()), ("code", format!("{code:?}"))]).inc();
    }

    fn render(&self, stats: &mirctl_store::Stats) -> Result<String, std::fmt::Error> {
        let mut registry = Registry::with_prefix("mirctl");
        registry.register("requests", "Calls by method and status", self.calls.clone());
        registry.register("received_bytes", "Blob bytes accepted", self.received_bytes.clone());
        registry.register("sent_bytes", "Blob bytes served", self.sent_bytes.clone());
        for (name, help, value) in [
            ("store_bytes", "Disk space in use", stats.disk_bytes),
            ("store_cap_bytes", "The size cap", stats.cap_bytes),
            ("store_entries", "Values held", stats.entries),
            ("store_writable", "Whether the last write worked", stats.notice.is_none().into()),
        ] {
            let gauge: Gauge = Gauge::default();
            gauge.set(value.try_into().unwrap_or(i64::MAX));
            registry.register(name, help, gauge);
        }
        let mut text = String::new();
        prometheus_client::encoding::text::encode(&mut text, &registry)?;
        Ok(text)
    }
}

/// Serves `/metrics` on `listener`, if there is one. Returns only on failure.
pub(super) async fn serve(listener: Option<(TcpListener, SocketAddr)>, cache: Cache) -> Error {
    let Some((listener, address)) = listener else { return std::future::pending().await };
    let routes = axum::Router::new().route("/metrics", axum::routing::get(scrape));
    let outcome = axum::serve(listener, routes.with_state(cache)).await;
    Error(format!("stopped serving metrics on {address}: {outcome:?}"))
}

async fn scrape(State(cache): State<Cache>) -> Result<impl IntoResponse, StatusCode> {
    let text = cache.answer(|state| {
        let text = state.metrics.render(&state.blobs.store.stats());
        text.map_err(|error| Status::internal(error.to_string()))
    });
    let text = text.await.map_err(|_| StatusCode::INTERNAL_SERVER_ERROR)?;
    Ok(([(header::CONTENT_TYPE, CONTENT_TYPE)], text.into_inner()))
}
