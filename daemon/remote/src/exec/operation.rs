//! Follows one execution from the queue to its result.

use std::time::Duration;

use bazel_remote_apis::google::longrunning::operations_client::OperationsClient;
use bazel_remote_apis::google::longrunning::{CancelOperationRequest, Operation, operation};
use prost::Message;
use tokio::time::{Instant, timeout};
use tonic::{Code, Status};

use crate::api::execution_client::ExecutionClient;
use crate::api::execution_stage::Value as Stage;
use crate::client::{Connection, check};
use crate::{Digest, api};

/// How long a job may wait for a worker, and overstay its own time-out.
const QUEUE_LIMIT: Duration = Duration::from_secs(60);
const CANCEL_LIMIT: Duration = Duration::from_secs(5);
/// Proxies cut streams that stay quiet for long, as one does during a long compile.
const RECONNECTIONS: u32 = 10;

/// Executes `action`. `None` means that the tool ran out of time.
pub async fn execute(
    connection: &Connection,
    action: Digest,
    tool_limit: Duration,
) -> Result<Option<api::ActionResult>, Status> {
    let request = api::ExecuteRequest {
        instance_name: connection.instance.clone(),
        action_digest: action.field(),
        skip_cache_lookup: true,
        inline_stdout: true,
        inline_stderr: true,
        ..Default::default()
    };
    let mut client = ExecutionClient::new(connection.service());
    let mut updates = connection.breaker.answer(client.execute(request)).await?.into_inner();
    let mut running = Running { connection, name: None };
    let (start, mut limit, mut reconnections) = (Instant::now(), QUEUE_LIMIT, 0);
    loop {
        let update = timeout(limit.saturating_sub(start.elapsed()), updates.message()).await;
        let late = |_| Status::deadline_exceeded("no worker did a job in time; check the platform");
        match (update.map_err(late)?, running.name.clone()) {
            (Ok(Some(operation)), _) if operation.done => {
                running.name = None;
                return outcome(operation);
            }
            (Ok(Some(operation)), _) => {
                if !is_queued(&operation) {
                    limit = tool_limit.saturating_add(2 * QUEUE_LIMIT);
                }
                running.name = Some(operation.name);
            }
            (_, Some(name)) if reconnections < RECONNECTIONS => {
                reconnections += 1;
                let call = client.wait_execution(api::WaitExecutionRequest { name });
                updates = connection.breaker.answer(call).await?.into_inner();
            }
            (Ok(None), _) => return Err(Status::aborted("it dropped a job")),
            (Err(status), _) => return Err(status),
        }
    }
}

fn is_queued(operation: &Operation) -> bool {
    let metadata = operation.metadata.as_ref();
    let metadata = metadata.and_then(|any| api::ExecuteOperationMetadata::decode(&*any.value).ok());
    metadata.is_some_and(|metadata| matches!(metadata.stage(), Stage::CacheCheck | Stage::Queued))
}

fn outcome(operation: Operation) -> Result<Option<api::ActionResult>, Status> {
    let missing = || Status::aborted("it finished a job with no result");
    let response = match operation.result.ok_or_else(missing)? {
        operation::Result::Error(status) => {
            api::ExecuteResponse { status: Some(status), ..Default::default() }
        }
        operation::Result::Response(any) => {
            api::ExecuteResponse::decode(&*any.value).map_err(|_| missing())?
        }
    };
    match check(response.status) {
        Ok(()) => response.result.ok_or_else(missing).map(Some),
        Err(status) if status.code() == Code::DeadlineExceeded => Ok(None),
        Err(status) => Err(status),
    }
}

/// Cancels an unfinished operation when dropped; closing its stream does not.
struct Running<'a> {
    connection: &'a Connection,
    name: Option<String>,
}

impl Drop for Running<'_> {
    fn drop(&mut self) {
        if let (Some(name), Ok(runtime)) = (self.name.take(), tokio::runtime::Handle::try_current())
        {
            let mut client = OperationsClient::new(self.connection.service());
            runtime.spawn(async move {
                timeout(CANCEL_LIMIT, client.cancel_operation(CancelOperationRequest { name }))
                    .await
            });
        }
    }
}
