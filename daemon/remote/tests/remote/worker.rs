//! A small Execution service that runs actions on this machine, in front of our own cache server.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::sync::atomic::{AtomicBool, Ordering};

use api::execution_server::{Execution, ExecutionServer};
use axum::extract::Request as HttpRequest;
use bazel_remote_apis::google::longrunning::{Operation, operation};
use bazel_remote_apis::google::protobuf::Any;
use futures::stream::{self, BoxStream, StreamExt};
use prost::Message;
use tokio::sync::mpsc;
use tonic::service::Routes;
use tonic::transport::server::TcpIncoming;
use tonic::{Request, Response, Status};
use tower::ServiceExt;

use crate::protocol::Raw;
use crate::*;

/// How the service treats jobs.
#[derive(Clone, Copy)]
pub enum Behaviour {
    Runs,
    /// The first stream ends early, and the result comes from `WaitExecution`.
    CutsStreams,
    NeverFinishes,
    NeverLeavesTheQueue,
    CannotStart,
    /// The first stream ends early, and `WaitExecution` knows no operation.
    ForgetsTheFirstJob,
    /// The first stream fails with UNAVAILABLE before it has named an operation.
    IsUnavailableAtFirst,
    /// It rejects actions whose time-out is over this many seconds.
    LimitsTimeouts(i64),
}

const FORGOTTEN: &str = "forgotten";

type Updates = Result<Response<BoxStream<'static, Result<Operation, Status>>>, Status>;

struct Worker {
    blobs: Raw,
    behaviour: Behaviour,
    has_had_a_job: AtomicBool,
}

/// Starts the service. The receiver gets the path of each call that it passes on to `cache`.
pub fn start(
    cache: SocketAddr,
    behaviour: Behaviour,
) -> (SocketAddr, mpsc::UnboundedReceiver<String>) {
    let (cache, (sender, receiver)) = (channel(cache), mpsc::unbounded_channel());
    let worker = ExecutionServer::new(Worker {
        blobs: Raw(cache.clone()),
        behaviour,
        has_had_a_job: false.into(),
    });
    let routes =
        Routes::new(worker).into_axum_router().fallback(async move |request: HttpRequest| {
            let _ = sender.send(request.uri().path().to_owned());
            cache.oneshot(request.map(tonic::body::Body::new)).await.unwrap()
        });
    let incoming = TcpIncoming::bind(ANY_PORT.parse().unwrap()).unwrap().with_nodelay(Some(true));
    let address = incoming.local_addr().unwrap();
    tokio::spawn(
        tonic::transport::Server::builder().add_routes(routes.into()).serve_with_incoming(incoming),
    );
    (address, receiver)
}

#[tonic::async_trait]
impl Execution for Worker {
    type ExecuteStream = BoxStream<'static, Result<Operation, Status>>;
    type WaitExecutionStream = Self::ExecuteStream;

    async fn execute(&self, request: Request<api::ExecuteRequest>) -> Updates {
        let digest = request.into_inner().action_digest;
        let timeout = self.message::<api::Action>(&digest).await.timeout.unwrap_or_default();
        let name = hex::encode(digest.unwrap().encode_to_vec());
        let is_first = !self.has_had_a_job.swap(true, Ordering::Relaxed);
        let stage = match self.behaviour {
            Behaviour::NeverLeavesTheQueue => api::execution_stage::Value::Queued.into(),
            _ => api::execution_stage::Value::Executing.into(),
        };
        let value = api::ExecuteOperationMetadata { stage, ..Default::default() }.encode_to_vec();
        let metadata = Some(Any { value, ..Default::default() });
        let accepted = Operation { name: name.clone(), metadata, ..Default::default() };
        let accepted = stream::iter([Ok(accepted)]);
        Ok(Response::new(match self.behaviour {
            Behaviour::CutsStreams => accepted.boxed(),
            Behaviour::ForgetsTheFirstJob if is_first => {
                stream::iter([Ok(Operation { name: FORGOTTEN.into(), ..Default::default() })])
                    .boxed()
            }
            Behaviour::IsUnavailableAtFirst if is_first => {
                stream::iter([Err(Status::unavailable("restarting"))]).boxed()
            }
            Behaviour::LimitsTimeouts(most) if timeout.seconds > most => {
                return Err(Status::invalid_argument("the time-out is too long"));
            }
            Behaviour::NeverFinishes | Behaviour::NeverLeavesTheQueue => {
                accepted.chain(stream::pending()).boxed()
            }
            _ => {
                return self.wait_execution(Request::new(api::WaitExecutionRequest { name })).await;
            }
        }))
    }

    async fn wait_execution(&self, request: Request<api::WaitExecutionRequest>) -> Updates {
        if request.get_ref().name == FORGOTTEN {
            return Err(Status::not_found("no such operation"));
        }
        let action = api::Digest::decode(&*hex::decode(&request.get_ref().name).unwrap()).ok();
        let result = Some(match self.behaviour {
            Behaviour::CannotStart => api::ActionResult {
                exit_code: 1,
                stderr_raw: "Exec format error".into(),
                ..Default::default()
            },
            _ => self.run(self.message(&action).await).await,
        });
        let value = api::ExecuteResponse { result, ..Default::default() }.encode_to_vec();
        let result = Some(operation::Result::Response(Any { value, ..Default::default() }));
        let done = Operation { done: true, result, ..Default::default() };
        Ok(Response::new(stream::iter([Ok(done)]).boxed()))
    }
}

impl Worker {
    async fn bytes(&self, digest: &Option<api::Digest>) -> Vec<u8> {
        self.blobs.read(Digest::parse(digest.as_ref()).unwrap(), 0, 0).await.unwrap()
    }

    async fn message<M: Message + Default>(&self, digest: &Option<api::Digest>) -> M {
        M::decode(&*self.bytes(digest).await).unwrap()
    }

    async fn run(&self, action: api::Action) -> api::ActionResult {
        let root = tempfile::tempdir().unwrap();
        let root = root.path();
        self.stage(root, self.message(&action.input_root_digest).await).await;
        let command: api::Command = self.message(&action.command_digest).await;
        let mut process = std::process::Command::new(root.join(&command.arguments[0]));
        process.args(&command.arguments[1..]).current_dir(root).env_clear();
        process.envs(command.environment_variables.into_iter().map(|v| (v.name, v.value)));
        // A child that another test is starting may briefly hold a staged file open for writing.
        let busy = |error: &std::io::Error| error.kind() == std::io::ErrorKind::ExecutableFileBusy;
        let output = (0..1000).map(|_| process.output()).find(|o| !o.as_ref().is_err_and(busy));
        let output = output.unwrap().unwrap();

        let mut result = api::ActionResult {
            exit_code: output.status.code().unwrap(),
            stdout_digest: self.blobs.add(&output.stdout).await.field(),
            stderr_raw: output.stderr,
            ..Default::default()
        };
        for path in command.output_paths {
            if root.join(&path).is_dir() {
                let mut children = Vec::new();
                let root = Some(self.capture(&root.join(&path), &mut children).await);
                let tree = api::Tree { root, children }.encode_to_vec();
                let tree_digest = self.blobs.add(&tree).await.field();
                result.output_directories.push(api::OutputDirectory {
                    path,
                    tree_digest,
                    ..Default::default()
                });
            } else if let Ok(bytes) = fs::read(root.join(&path)) {
                let digest = self.blobs.add(&bytes).await.field();
                result.output_files.push(api::OutputFile { path, digest, ..Default::default() });
            }
        }
        result
    }

    async fn stage(&self, folder: &Path, directory: api::Directory) {
        fs::create_dir_all(folder).unwrap();
        for file in directory.files {
            let (path, mode) =
                (folder.join(file.name), if file.is_executable { 0o555 } else { 0o444 });
            fs::write(&path, self.bytes(&file.digest).await).unwrap();
            fs::set_permissions(path, fs::Permissions::from_mode(mode)).unwrap();
        }
        for node in directory.directories {
            Box::pin(self.stage(&folder.join(node.name), self.message(&node.digest).await)).await;
        }
    }

    async fn capture(&self, folder: &Path, children: &mut Vec<api::Directory>) -> api::Directory {
        let mut directory = api::Directory::default();
        for entry in fs::read_dir(folder).unwrap().map(Result::unwrap) {
            let name = entry.file_name().into_string().unwrap();
            if entry.path().is_dir() {
                let child = Box::pin(self.capture(&entry.path(), children)).await;
                let digest = Digest::of(&child.encode_to_vec()).field();
                directory.directories.push(api::DirectoryNode { name, digest });
                children.push(child);
            } else {
                let digest = self.blobs.add(&fs::read(entry.path()).unwrap()).await.field();
                directory.files.push(api::FileNode { name, digest, ..Default::default() });
            }
        }
        directory
    }
}
