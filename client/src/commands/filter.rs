//! `update --stdin-path`: a filter for editors.

use std::io::{Read, Write, stdin, stdout};
use std::path::Path;

use mirctl_proto::{BufferReply, BufferRequest, FileStatus, encode_path};

use crate::cli::CheckArgs;
use crate::paths::{self, Namer};
use crate::report::Reporter;
use crate::{Outcome, connection};

/// Writes the regenerated text to standard output, or the old text if anything goes wrong.
pub async fn filter(path: &Path, args: &CheckArgs) -> anyhow::Result<Outcome> {
    let mut text = Vec::new();
    stdin().read_to_end(&mut text)?;
    let reply = regenerate(path, args, &text).await;
    let new_text = reply.as_ref().ok().filter(|reply| {
        reply.report.as_ref().is_some_and(|report| report.status() == FileStatus::Stale)
    });
    stdout().write_all(new_text.map_or(&text, |reply| &reply.text))?;
    stdout().flush()?;

    let report = reply?.report.unwrap_or_default();
    let is_done = matches!(report.status(), FileStatus::Stale | FileStatus::Unchanged);
    // An editor may put standard error into the buffer, and can tell only by the exit status.
    if !is_done {
        Reporter::new(args.batch.output, Namer::like(&[path.to_owned()]), true).announce(&report);
    }
    Ok(Outcome::findings_if(!is_done))
}

async fn regenerate(path: &Path, args: &CheckArgs, text: &[u8]) -> anyhow::Result<BufferReply> {
    let request = BufferRequest {
        settings: Some(args.generator.add_to(args.batch.tools.settings()?)),
        path: encode_path(&paths::absolute(path)?),
        text: text.to_vec(),
        test_hand_written: false,
    };
    connection::process_buffer(request).await
}
