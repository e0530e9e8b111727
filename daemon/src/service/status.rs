//! The streaming call that reports on the watches.

use std::sync::Arc;
use std::time::{Duration, Instant};

use mirctl_proto as proto;

use super::Sender;
use super::convert::{self, Tally};
use crate::engine::Engine;
use crate::watch::{Board, Watches};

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
    let mut news = engine.news.subscribe();
    let mut shown: Option<Board> = None;
    loop {
        let start = Instant::now();
        let board = tokio::task::block_in_place(|| Board::look(&watches, &paths));
        if let Some(earlier) = &shown {
            let reports: Vec<_> =
                board.changes_since(earlier).into_iter().map(Into::into).collect();
            if !reports.is_empty() {
                _ = sender.send(Ok(proto::StatusEvent { reports, ..Default::default() }));
            }
            shown = Some(board);
        } else if !message.wait || board.is_settled() {
            let mut tally = Tally::new(message.omit_clean);
            let reports = tally.take(board.reports.values().cloned());
            let summary = proto::Summary {
                toolchains: board.toolchains.iter().cloned().collect(),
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
            shown = Some(board);
        }
        tokio::time::sleep((start.elapsed() * REST).min(LONGEST_REST)).await;
        news.changed().await?;
    }
}
