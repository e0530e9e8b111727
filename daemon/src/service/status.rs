//! The streaming call that reports on the watches.

use std::sync::Arc;
use std::time::{Duration, Instant};

use mirctl_proto as proto;

use super::Sender;
use super::convert;
use super::tally::Tally;
use crate::engine::Engine;
use crate::watch::{StatusSnapshot, Watches};

/// The pause after a look, in multiples of the time that it took, so that waiting costs little.
const REST: u32 = 10;
const LONGEST_REST: Duration = Duration::from_secs(1);

pub async fn status(
    engine: Arc<Engine>,
    watches: Arc<Watches>,
    message: proto::StatusRequest,
    sender: Sender<proto::StatusEvent>,
) -> anyhow::Result<()> {
    let paths = convert::paths(&message.paths)?;
    let mut changes = engine.status_changed.subscribe();
    let mut shown: Option<StatusSnapshot> = None;
    loop {
        let start = Instant::now();
        let snapshot =
            tokio::task::block_in_place(|| StatusSnapshot::take(&watches, &paths, message.failing));
        if let Some(earlier) = &shown {
            let reports: Vec<_> =
                snapshot.changes_since(earlier).into_iter().map(Into::into).collect();
            if !reports.is_empty() {
                _ = sender.send(Ok(proto::StatusEvent { reports, ..Default::default() }));
            }
            shown = Some(snapshot);
        } else if !message.wait || snapshot.is_settled() {
            let mut tally = Tally::new(message.omit_clean);
            let reports = tally.take(snapshot.reports.values().cloned());
            let summary = proto::Summary {
                toolchains: snapshot.toolchains.iter().cloned().collect(),
                warnings: snapshot.warnings.iter().cloned().collect(),
                ..tally.summary()
            };
            _ = sender.send(Ok(proto::StatusEvent {
                reports,
                summary: Some(summary),
                watches: Some(convert::watches(&watches)),
            }));
            if !message.follow {
                return Ok(());
            }
            shown = Some(snapshot);
        }
        tokio::time::sleep((start.elapsed() * REST).min(LONGEST_REST)).await;
        changes.changed().await?;
    }
}
