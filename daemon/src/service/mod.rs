//! The gRPC edge. Protobuf types go no further than this module.

mod compare;
mod convert;
mod name_filter;
mod process;
mod reach;
mod status;
mod tally;

use std::sync::Arc;
use std::time::Duration;

use mirctl_proto as proto;
use tokio::sync::{mpsc, watch};
use tokio::task::block_in_place;
use tokio_stream::wrappers::UnboundedReceiverStream;
use tokio_util::sync::CancellationToken;
use tonic::{Response, Status};

use crate::engine::Engine;
use crate::pipeline::{self, Selection};
use crate::request::Request;
use crate::settings::{Policy, Settings};
use crate::watch::Watches;

type Reply<T> = Result<Response<T>, Status>;
type Stream<T> = UnboundedReceiverStream<Result<T, Status>>;
type Sender<T> = mpsc::UnboundedSender<Result<T, Status>>;

pub struct Service {
    engine: Arc<Engine>,
    watches: Arc<Watches>,
    pub stopping: CancellationToken,
    /// Each call under way holds a receiver, and each new call sends.
    activity: watch::Sender<()>,
}

fn refusal(error: anyhow::Error) -> Status {
    Status::invalid_argument(format!("{error:#}"))
}

fn stopping() -> Status {
    Status::unavailable("the daemon is stopping")
}

impl Service {
    pub fn new(engine: Arc<Engine>) -> Service {
        let watches = Arc::new(Watches::resume(engine.clone()));
        Service {
            engine,
            watches,
            stopping: CancellationToken::new(),
            activity: watch::Sender::new(()),
        }
    }

    pub fn stop(&self) {
        self.watches.pause();
        self.stopping.cancel();
    }

    /// Resolves once there has been no call and no watch for `time`.
    pub async fn idle_for(&self, time: Duration) {
        loop {
            self.activity.closed().await;
            let mut calls = self.activity.subscribe();
            if tokio::time::timeout(time, calls.changed()).await.is_err()
                && self.watches.list().is_empty()
            {
                return;
            }
        }
    }

    /// Gives the message, and a token that keeps the daemon from going idle.
    fn accept<T>(&self, call: tonic::Request<T>) -> Result<(T, watch::Receiver<()>), Status> {
        if call.metadata().get(proto::BUILD_HEADER).is_some_and(|build| build != &self.engine.build)
        {
            return Err(Status::failed_precondition("the daemon is of another build of mirctl"));
        }
        let busy = self.activity.subscribe();
        self.activity.send_replace(());
        Ok((call.into_inner(), busy))
    }

    fn request(
        &self,
        settings: Option<proto::Settings>,
        policy: Policy,
    ) -> Result<Arc<Request>, Status> {
        let settings: Settings = settings.unwrap_or_default().into();
        // The caller then starts a daemon from its own shell.
        if let Some(limit) = settings.ulimits().out_of_reach() {
            let message = format!("the daemon was started with a lower hard limit on `{limit}`");
            return Err(Status::failed_precondition(message));
        }
        Request::new(self.engine.clone(), settings, policy).map_err(refusal)
    }

    /// Runs `work` until it ends, the caller goes away or the daemon stops.
    fn stream<T: Send + 'static, F>(
        &self,
        busy: watch::Receiver<()>,
        work: impl FnOnce(Sender<T>) -> F,
    ) -> Reply<Stream<T>>
    where
        F: Future<Output = anyhow::Result<()>> + Send + 'static,
    {
        let (sender, receiver) = mpsc::unbounded_channel();
        let (work, stop, engine) =
            (work(sender.clone()), self.stopping.clone(), self.engine.clone());
        tokio::spawn(async move {
            let ended = tokio::select! {
                ended = work => ended.map_err(refusal),
                () = sender.closed() => Ok(()),
                () = stop.cancelled() => Err(stopping()),
            };
            if let Err(status) = ended {
                _ = sender.send(Err(status));
            }
            drop(sender);
            block_in_place(|| engine.cache().flush());
            drop(busy);
        });
        Ok(Response::new(receiver.into()))
    }
}

#[tonic::async_trait]
impl proto::daemon_server::Daemon for Service {
    type ProcessStream = Stream<proto::ProcessEvent>;
    type OutputsStream = Stream<proto::RunOutput>;
    type CompareStream = Stream<proto::CompareEvent>;
    type ReachStream = Stream<proto::ReachReply>;
    type StatusStream = Stream<proto::StatusEvent>;

    async fn process(
        &self,
        call: tonic::Request<proto::ProcessRequest>,
    ) -> Reply<Self::ProcessStream> {
        let (mut message, busy) = self.accept(call)?;
        let request = self.request(message.settings.take(), Policy::Command)?;
        self.stream(busy, |sender| process::process(request, message, sender))
    }

    async fn process_buffer(
        &self,
        call: tonic::Request<proto::BufferRequest>,
    ) -> Reply<proto::BufferReply> {
        let (message, _busy) = self.accept(call)?;
        let request = self.request(message.settings, Policy::Unattended)?;
        let selection =
            if message.test_hand_written { Selection::Both } else { Selection::Generated };
        let (path, text) = (convert::path(&message.path).map_err(refusal)?, message.text.into());
        let work = pipeline::evaluate_buffer(&request, &path, &text, selection);
        let report = self.stopping.run_until_cancelled(work).await.ok_or_else(stopping)?;
        let mut report = report.map_err(|error| refusal(error.into()))?;
        let text = report.new_text.take().unwrap_or_default().into();
        Ok(Response::new(proto::BufferReply { report: Some(report.into()), text }))
    }

    async fn outputs(
        &self,
        call: tonic::Request<proto::OutputsRequest>,
    ) -> Reply<Self::OutputsStream> {
        let (mut message, busy) = self.accept(call)?;
        let request = self.request(message.settings.take(), Policy::Command)?;
        self.stream(busy, |sender| process::outputs(request, message, sender))
    }

    async fn compare(
        &self,
        call: tonic::Request<proto::CompareRequest>,
    ) -> Reply<Self::CompareStream> {
        let (mut message, busy) = self.accept(call)?;
        let request = self.request(message.settings.take(), Policy::Command)?;
        self.stream(busy, |sender| compare::compare(request, message, sender))
    }

    async fn explain(
        &self,
        call: tonic::Request<proto::ExplainRequest>,
    ) -> Reply<proto::Explanation> {
        let (message, _busy) = self.accept(call)?;
        let request = self.request(message.settings, Policy::LookUp)?;
        let path = convert::path(&message.path).map_err(refusal)?;
        let explanation = pipeline::explain(&request, &path).await.map_err(refusal)?;
        let runs = explanation.runs.into_iter().map(Into::into).collect();
        Ok(Response::new(proto::Explanation {
            runs,
            diagnostics: convert::diagnostics(explanation.diagnostics),
            author: explanation.author,
        }))
    }

    async fn reach(&self, call: tonic::Request<proto::ReachRequest>) -> Reply<Self::ReachStream> {
        let (mut message, busy) = self.accept(call)?;
        let request = self.request(message.settings.take(), Policy::Command)?;
        self.stream(busy, |sender| reach::reach(request, message, sender))
    }

    async fn watch(&self, call: tonic::Request<proto::WatchRequest>) -> Reply<proto::Watches> {
        let (message, _busy) = self.accept(call)?;
        let request = self.request(message.settings, Policy::LookUp)?;
        block_in_place(|| {
            self.watches.add(&request, &convert::paths(&message.folders)?, message.write)
        })
        .map_err(refusal)?;
        Ok(Response::new(convert::watches(&self.watches)))
    }

    async fn unwatch(&self, call: tonic::Request<proto::UnwatchRequest>) -> Reply<proto::Watches> {
        let (message, _busy) = self.accept(call)?;
        block_in_place(|| self.watches.remove(&convert::paths(&message.folders)?))
            .map_err(refusal)?;
        Ok(Response::new(convert::watches(&self.watches)))
    }

    async fn status(
        &self,
        call: tonic::Request<proto::StatusRequest>,
    ) -> Reply<Self::StatusStream> {
        let (message, busy) = self.accept(call)?;
        self.stream(busy, |sender| {
            status::status(self.engine.clone(), self.watches.clone(), message, sender)
        })
    }

    async fn cache(&self, call: tonic::Request<proto::CacheRequest>) -> Reply<proto::CacheStats> {
        let (message, _busy) = self.accept(call)?;
        let (Engine { memory, home, .. }, store) = (&*self.engine, &self.engine.cache().store);
        let stats = block_in_place(|| {
            match message.action() {
                proto::cache_request::Action::Stats => {}
                proto::cache_request::Action::Gc => store.gc()?,
                proto::cache_request::Action::Clear => {
                    store.clear()?;
                    memory.clear();
                }
            }
            std::io::Result::Ok(store.stats())
        })?;
        Ok(Response::new(proto::CacheStats {
            folder: proto::encode_path(&home.store()),
            entries: stats.entries,
            disk_bytes: stats.disk_bytes,
            cap_bytes: stats.cap_bytes,
            format: stats.format,
            notice: stats.notice,
        }))
    }

    async fn describe(&self, _: tonic::Request<proto::Empty>) -> Reply<proto::Description> {
        Ok(Response::new(proto::Description {
            build: self.engine.build.clone(),
            pid: std::process::id(),
            running_tools: self.engine.host.pool.running() as u32,
            launchers: self.engine.host.launcher.describe(),
            reuse: self.engine.host.builds.describe(),
            no_confinement: mirctl_launch::confinement_support().err(),
            no_observation: mirctl_launch::observation_support().err(),
            watches: Some(convert::watches(&self.watches)),
        }))
    }

    async fn stop(&self, _: tonic::Request<proto::Empty>) -> Reply<proto::Empty> {
        Service::stop(self);
        Ok(Response::new(proto::Empty {}))
    }
}
