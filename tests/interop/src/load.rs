//! The same load on each server: clients that store results and read earlier ones back.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use api::action_cache_client::ActionCacheClient;
use api::content_addressable_storage_client::ContentAddressableStorageClient as CasClient;
use bazel_remote_apis::build::bazel::remote::execution::v2 as api;
use bazel_remote_apis::google::rpc;
use mirctl_remote::Digest;
use tonic::transport::Channel;
use tonic::{Code, Status};

use crate::Setup;
use crate::servers::{Implementation, Server};

const CLIENTS: u64 = 32;
const CAP_MIB: u32 = 32;
const READS_PER_WRITE: usize = 3;
/// Reads choose among a client's latest results. All clients' together overflow the cap.
const RECENT_RESULTS: usize = 128;
const MAX_ROUNDS: usize = 1_000_000;
const CALL_LIMIT: Duration = Duration::from_secs(30);

#[derive(Default)]
struct LoadCounts {
    requests: u64,
    written_bytes: u64,
    hits: u64,
    evicted: u64,
    errors: u64,
    wrong: u64,
    first_error: Option<String>,
}

/// Loads each server for `duration` and prints a table. Ours must make no error.
pub async fn compare(setup: &Setup, duration: Duration) -> Result<()> {
    println!("{CLIENTS} clients for {duration:?} each, against a cap of {CAP_MIB} MiB\n");
    println!(
        "| server | requests/s | CPU µs/request | peak MiB | MiB written | hits | evicted | errors | wrong |"
    );
    println!("|---|---|---|---|---|---|---|---|---|");
    let mut outcomes = Vec::new();
    for kind in [Implementation::Mirctl, Implementation::BuildGrid, Implementation::Casd] {
        let server = Server::start(setup, kind, CAP_MIB)?;
        let (_, idle_cpu) = server.usage().context("the server has gone")?;
        let start = Instant::now();
        let tally = run_clients(&server, start + duration).await?;
        let rate = tally.requests as f64 / start.elapsed().as_secs_f64();
        let (peak_kib, cpu) = server.usage().context("the server has gone")?;
        let cost = (cpu - idle_cpu) * 1e6 / tally.requests as f64;
        let LoadCounts { hits, evicted, errors, wrong, .. } = tally;
        let (peak, written) = (peak_kib >> 10, tally.written_bytes >> 20);
        println!(
            "| {kind:?} | {rate:.0} | {cost:.0} | {peak} | {written} | {hits} | {evicted} | {errors} | {wrong} |"
        );
        outcomes.push((kind, rate, tally));
    }
    let ((_, our_rate, ours), peers) = outcomes.split_first().context("no server ran")?;
    let fastest_peer = peers.iter().map(|(_, rate, _)| *rate).fold(0.0, f64::max);
    println!("\nmirctl is {:.2}x the faster peer", our_rate / fastest_peer);
    for (kind, _, tally) in &outcomes {
        tally.first_error.iter().for_each(|error| println!("{kind:?}'s first error: {error}"));
    }
    ensure!(ours.errors + ours.wrong == 0, "mirctl made errors or sent wrong blobs");
    ensure!(ours.hits > 0 && ours.evicted > 0, "the run was too short to see eviction");
    Ok(())
}

async fn run_clients(server: &Server, end: Instant) -> Result<LoadCounts> {
    let mut clients = tokio::task::JoinSet::new();
    for seed in 0..CLIENTS {
        let endpoint = Channel::from_shared(format!("http://{}", server.address))?;
        let channel = endpoint.timeout(CALL_LIMIT).connect().await?;
        let (actions, blobs) = (ActionCacheClient::new(channel.clone()), CasClient::new(channel));
        clients.spawn(Client { actions, blobs, tally: LoadCounts::default() }.run(seed, end));
    }
    let add = |sum: LoadCounts, each: LoadCounts| LoadCounts {
        requests: sum.requests + each.requests,
        written_bytes: sum.written_bytes + each.written_bytes,
        hits: sum.hits + each.hits,
        evicted: sum.evicted + each.evicted,
        errors: sum.errors + each.errors,
        wrong: sum.wrong + each.wrong,
        first_error: sum.first_error.or(each.first_error),
    };
    Ok(clients.join_all().await.into_iter().fold(LoadCounts::default(), add))
}

/// A stored action result with one output.
struct StoredResult {
    action: Digest,
    output: Digest,
    content: Vec<u8>,
}

/// One connection, with one call at a time.
struct Client {
    actions: ActionCacheClient<Channel>,
    blobs: CasClient<Channel>,
    tally: LoadCounts,
}

impl Client {
    async fn run(mut self, seed: u64, end: Instant) -> LoadCounts {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut recent = std::collections::VecDeque::new();
        for _ in (0..MAX_ROUNDS).take_while(|_| Instant::now() < end) {
            // Like compressed assembly: a few KiB that compress no further.
            let mut content = vec![0; random.usize(1 << 10..16 << 10)];
            random.fill(&mut content);
            let entry = StoredResult {
                action: Digest::of(&content[..32]),
                output: Digest::of(&content),
                content,
            };
            let outcome = self.write(&entry).await;
            self.record(outcome);
            recent.truncate(RECENT_RESULTS - 1);
            recent.push_front(entry);
            for _ in 0..READS_PER_WRITE {
                let outcome = self.read(&recent[random.usize(..recent.len())]).await;
                self.record(outcome);
            }
        }
        self.tally
    }

    fn record(&mut self, outcome: Result<(), Status>) {
        match outcome {
            Ok(()) => {}
            Err(status) if status.code() == Code::NotFound => self.tally.evicted += 1,
            Err(status) => {
                self.tally.errors += 1;
                self.tally.first_error.get_or_insert_with(|| status.to_string());
            }
        }
    }

    async fn write(&mut self, entry: &StoredResult) -> Result<(), Status> {
        let (digest, data) = (entry.output.field(), entry.content.clone());
        let requests =
            vec![api::batch_update_blobs_request::Request { digest, data, compressor: 0 }];
        self.tally.requests += 1;
        let request = api::BatchUpdateBlobsRequest { requests, ..Default::default() };
        let response = self.blobs.batch_update_blobs(request).await?.into_inner();
        response.responses.into_iter().try_for_each(|each| item_outcome(each.status))?;
        self.tally.written_bytes += entry.output.size;

        let digest = entry.output.field();
        let output_files =
            vec![api::OutputFile { path: "out".into(), digest, ..Default::default() }];
        let request = api::UpdateActionResultRequest {
            action_digest: entry.action.field(),
            action_result: Some(api::ActionResult { output_files, ..Default::default() }),
            ..Default::default()
        };
        self.tally.requests += 1;
        self.actions.update_action_result(request).await.map(drop)
    }

    async fn read(&mut self, entry: &StoredResult) -> Result<(), Status> {
        let action_digest = entry.action.field();
        let request = api::GetActionResultRequest { action_digest, ..Default::default() };
        self.tally.requests += 1;
        let result = self.actions.get_action_result(request).await?.into_inner();

        let digests = result.output_files.into_iter().filter_map(|file| file.digest).collect();
        let request = api::BatchReadBlobsRequest { digests, ..Default::default() };
        self.tally.requests += 1;
        let mut blobs = self.blobs.batch_read_blobs(request).await?.into_inner().responses;
        let blob = blobs.pop().unwrap_or_default();
        item_outcome(blob.status)?;
        *if blob.data == entry.content { &mut self.tally.hits } else { &mut self.tally.wrong } += 1;
        Ok(())
    }
}

fn item_outcome(status: Option<rpc::Status>) -> Result<(), Status> {
    let failure = status.filter(|status| status.code != 0);
    failure.map_or(Ok(()), |status| Err(Status::new(status.code.into(), status.message)))
}
