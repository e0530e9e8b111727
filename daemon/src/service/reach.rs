//! The `Reach` call.

use std::sync::Arc;

use mirctl_proto as proto;
use tokio::task::block_in_place;

use super::{Sender, convert};
use crate::pipeline::{self, Selection, Survey, Wanted};
use crate::request::Request;

pub async fn reach(
    request: Arc<Request>,
    message: proto::ReachRequest,
    sender: Sender<proto::ReachReply>,
) -> anyhow::Result<()> {
    let survey = block_in_place(|| {
        Survey::take(&request, &convert::paths(&message.paths)?, Selection::Both, false)
    })?;
    let wanted = message.function.map_or(Wanted::Changed, Wanted::Named);
    let reach = pipeline::reach(&request, survey.tests, &wanted).await?;
    let paths = |tests: &std::collections::BTreeSet<usize>| {
        Vec::from_iter(tests.iter().map(|&test| proto::encode_path(&reach.tests[test])))
    };
    let parts = reach.parts.iter();
    let parts = parts
        .map(|(name, tests)| proto::ReachedPart { name: name.clone(), tests: tests.len() as u32 });
    let unreadable = survey.unreadable.iter().map(|report| proto::encode_path(&report.path));
    _ = sender.send(Ok(proto::ReachReply {
        parts: parts.collect(),
        tests: paths(&reach.parts.values().flatten().copied().collect()),
        unrecorded: paths(&reach.unrecorded).into_iter().chain(unreadable).collect(),
        searched: reach.tests.len() as u32,
    }));
    Ok(())
}
