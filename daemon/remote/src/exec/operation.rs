//! Follows one execution from the queue to its result.

use std::time::Duration;

use bazel_remote_apis::google::longrunning::operations_client::OperationsClient;
use bazel_remote_apis::google::longrunning::{CancelOperationRequest, Operation, operation};
use prost::Message;
use tokio::time::{Instant, timeout};
use tonic::{Code, Status};

use crate::api::execution_client::ExecutionClient;
use crate::api::execution_stage::Value as Stage;
use crate::client::{Connection, check, is_transient};
use crate::{Digest, api};

/// How long a job may wait for a worker.
const QUEUE_LIMIT: Duration = Duration::from_secs(10);
/// How long a worker may take to fetch inputs and send outputs, beyond the tool's time-out.
const STAGING_LIMIT: Duration = Duration::from_secs(120);
const CANCEL_LIMIT: Duration = Duration::from_secs(5);
/// How often a job's stream is reopened. Proxies cut one that stays quiet during a long compile.
const RECONNECTIONS: u32 = 30;
/// How often a job is submitted, if the service keeps losing it.
const SUBMISSIONS: u32 = 4;

/// How an execution ended.
pub enum ExecutionEnd {
    /// The tool exited.
    Exited(Box<api::ActionResult>),
    /// The tool ran out of time.
    TimedOut,
    /// No worker took it in time.
    Withdrawn,
}

/// Executes `action`, and submits it again if the service loses it.
pub async fn execute(
    connection: &Connection,
    action: Digest,
    tool_limit: Duration,
) -> Result<ExecutionEnd, Status> {
    let request = api::ExecuteRequest {
        instance_name: connection.instance.clone(),
        action_digest: action.field(),
        skip_cache_lookup: true,
        inline_stdout: true,
        inline_stderr: true,
        ..Default::default()
    };
    let mut submissions = 1;
    loop {
        match follow(connection, &request, tool_limit).await {
            // `WaitExecution` says NOT_FOUND of an operation that a restart has lost.
            Err(status)
                if submissions < SUBMISSIONS
                    && (status.code() == Code::NotFound || is_transient(&status)) =>
            {
                submissions += 1;
            }
            end => return end,
        }
    }
}

/// Submits a request once, and waits for its operation to end.
async fn follow(
    connection: &Connection,
    request: &api::ExecuteRequest,
    tool_limit: Duration,
) -> Result<ExecutionEnd, Status> {
    let call = connection.call(request.clone(), async |transport, request| {
        ExecutionClient::new(transport).execute(request).await
    });
    let mut updates = call.await?.into_inner();
    let mut running = CancelOnDrop { connection, name: None };
    let (start, mut is_taken, mut reconnections) = (Instant::now(), false, 0);
    loop {
        let limit = match is_taken {
            true => tool_limit.saturating_add(STAGING_LIMIT),
            false => tool_limit.min(QUEUE_LIMIT),
        };
        let update = match timeout(limit.saturating_sub(start.elapsed()), updates.message()).await {
            Ok(update) => update,
            Err(_) if is_taken => return Err(Status::deadline_exceeded("it never finished a job")),
            Err(_) => return Ok(ExecutionEnd::Withdrawn),
        };
        match (update, running.name.clone()) {
            (Ok(Some(operation)), _) if operation.done => {
                running.name = None;
                return outcome(operation);
            }
            (Ok(Some(operation)), _) => {
                is_taken |= !is_queued(&operation);
                running.name = Some(operation.name);
            }
            (Err(status), _) if matches!(status.code(), Code::NotFound | Code::InvalidArgument) => {
                return Err(status);
            }
            (_, Some(name)) if reconnections < RECONNECTIONS => {
                reconnections += 1;
                let request = api::WaitExecutionRequest { name };
                let call = connection.call(request, async |transport, request| {
                    ExecutionClient::new(transport).wait_execution(request).await
                });
                updates = call.await?.into_inner();
            }
            (Ok(None), _) => return Err(Status::unavailable("it dropped a job")),
            (Err(status), _) => return Err(status),
        }
    }
}

fn is_queued(operation: &Operation) -> bool {
    let metadata = operation.metadata.as_ref();
    let metadata = metadata.and_then(|any| api::ExecuteOperationMetadata::decode(&*any.value).ok());
    metadata.is_some_and(|metadata| matches!(metadata.stage(), Stage::CacheCheck | Stage::Queued))
}

fn outcome(operation: Operation) -> Result<ExecutionEnd, Status> {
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
        Ok(()) => {
            response.result.ok_or_else(missing).map(|result| ExecutionEnd::Exited(result.into()))
        }
        Err(status) if status.code() == Code::DeadlineExceeded => Ok(ExecutionEnd::TimedOut),
        Err(status) => Err(status),
    }
}

/// Cancels an unfinished operation when dropped; closing its stream does not.
struct CancelOnDrop<'a> {
    connection: &'a Connection,
    name: Option<String>,
}

impl Drop for CancelOnDrop<'_> {
    fn drop(&mut self) {
        if let (Some(name), Ok(runtime)) = (self.name.take(), tokio::runtime::Handle::try_current())
        {
            let mut client = OperationsClient::new(self.connection.transport());
            runtime.spawn(async move {
                timeout(CANCEL_LIMIT, client.cancel_operation(CancelOperationRequest { name }))
                    .await
            });
        }
    }
}
