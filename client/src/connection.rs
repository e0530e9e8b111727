//! Finds the daemon, and starts or replaces it when need be.

use std::fs::File;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use anyhow::{Context, bail, ensure};
use hyper_util::rt::TokioIo;
use mirctl_daemon::Home;
use mirctl_proto::daemon_client::DaemonClient;
use mirctl_proto::{
    BUILD_HEADER, BufferReply, BufferRequest, Empty, MAX_MESSAGE_BYTES, decode_path, encode_path,
};
use tokio::net::UnixStream;
use tonic::transport::{Channel, Endpoint};
use tonic::{Code, Request, Status};

pub type Client = DaemonClient<Channel>;

const ATTEMPTS: usize = 5;
const PATIENCE: Duration = Duration::from_secs(30);
const POLL: Duration = Duration::from_millis(1);

/// Tells this build from any other, also of the same version.
pub static BUILD: LazyLock<String> = LazyLock::new(|| {
    let program =
        File::open("/proc/self/exe").or_else(|_| File::open(std::env::current_exe()?)).ok();
    let by_time = || Some(format!("{:?}", program.as_ref()?.metadata().ok()?.modified().ok()?));
    let identity = program.as_ref().and_then(linker_build_id).or_else(by_time).unwrap_or_default();
    format!("{}+{identity}", env!("CARGO_PKG_VERSION"))
});

fn linker_build_id(program: &File) -> Option<String> {
    let mut elf = elf::ElfStream::<elf::endian::AnyEndian, _>::open_stream(program).ok()?;
    let section = *elf.section_header_by_name(".note.gnu.build-id").ok()??;
    elf.section_data_as_notes(&section).ok()?.find_map(|note| match note {
        elf::note::Note::GnuBuildId(id) => {
            Some(id.0.iter().map(|byte| format!("{byte:02x}")).collect())
        }
        _ => None,
    })
}

/// Where this program was, if an upgrade has since replaced it.
fn replaced_program() -> Option<PathBuf> {
    let own = std::env::current_exe().ok().filter(|own| !own.exists())?;
    Some(decode_path(encode_path(&own).strip_suffix(b" (deleted)")?).to_owned())
}

/// Wraps a message with this build's name, so that a daemon of another build turns it down.
/// An editor's server may outlive an upgrade, and must then leave the newer daemon be.
pub fn request<T>(message: T) -> Request<T> {
    let mut request = Request::new(message);
    if let Ok(build) = BUILD.parse()
        && replaced_program().is_none()
    {
        request.metadata_mut().insert(BUILD_HEADER, build);
    }
    request
}

/// An error in words for the user.
pub fn describe(error: &anyhow::Error) -> String {
    match error.downcast_ref::<Status>() {
        Some(status) if has_died(status) => {
            "the daemon keeps dying; see its log (`mirctl daemon status`)".to_owned()
        }
        Some(status) => status.message().to_owned(),
        None => format!("{error:#}"),
    }
}

/// The daemon's own answers have no underlying cause, and a broken connection has.
fn has_died(status: &Status) -> bool {
    std::error::Error::source(status).is_some()
        || matches!(status.code(), Code::Cancelled | Code::Unknown)
}

/// Calls a daemon of this build, with hard limits as high as ours. If the daemon dies, `work` is started over with a new one.
pub async fn call<T>(mut work: impl AsyncFnMut(Client) -> anyhow::Result<T>) -> anyhow::Result<T> {
    let home = Home::from_environment()?;
    let mut attempts = 0;
    loop {
        let client = match connect(&home).await {
            Some(client) => client,
            None => start(&home).await?,
        };
        let result = work(client).await;
        attempts += 1;
        match result
            .as_ref()
            .err()
            .and_then(|error| error.downcast_ref::<Status>())
            .filter(|_| attempts < ATTEMPTS)
        {
            Some(status) if status.code() == Code::FailedPrecondition => {
                // Another client may have replaced it already, so the first try spares this build.
                _ = stop(&home, |build| build != *BUILD || attempts > 1).await?
            }
            Some(status) if has_died(status) => tokio::time::sleep(POLL * 10).await,
            _ => return result,
        }
    }
}

pub async fn process_buffer(message: BufferRequest) -> anyhow::Result<BufferReply> {
    call(async |mut client| Ok(client.process_buffer(request(message.clone())).await?.into_inner()))
        .await
}

/// The running daemon, of whatever build.
pub async fn connect(home: &Home) -> Option<Client> {
    let mut stream = Some(UnixStream::connect(&home.socket_address().ok()?.path).await.ok()?);
    let connector = tower::service_fn(move |_| {
        std::future::ready(stream.take().map(TokioIo::new).ok_or("the daemon has gone"))
    });
    let channel =
        Endpoint::from_static("http://localhost").connect_with_connector(connector).await.ok()?;
    Some(DaemonClient::new(channel).max_decoding_message_size(MAX_MESSAGE_BYTES))
}

/// Makes clients that start or stop the daemon take turns.
async fn take_turn(home: &Home) -> anyhow::Result<File> {
    let lock = home.start_lock()?;
    Ok(tokio::task::spawn_blocking(move || lock.lock().map(|()| lock)).await??)
}

fn is_running(home: &Home) -> anyhow::Result<bool> {
    Ok(home.daemon_lock()?.try_lock().is_err())
}

async fn start(home: &Home) -> anyhow::Result<Client> {
    let _turn = take_turn(home).await?;
    let (begun, mut daemon) = (Instant::now(), None::<Child>);
    loop {
        if let Some(client) = connect(home).await {
            if let Some(mut daemon) = daemon {
                std::thread::spawn(move || daemon.wait());
            }
            return Ok(client);
        }
        match daemon.as_mut().map(Child::try_wait).transpose()? {
            Some(Some(status)) if status.code().is_some() => {
                let log = std::fs::read_to_string(home.log()).unwrap_or_default();
                let last = log
                    .lines()
                    .rfind(|line| line.starts_with("mirctl: ") || line.starts_with("error: "));
                bail!(
                    "the daemon did not start: {}",
                    last.unwrap_or("see its log").trim_start_matches("mirctl: ")
                );
            }
            // One that is on its way out still holds the lock.
            None | Some(Some(_)) if !is_running(home)? => {
                daemon = Some(spawn(home).context("cannot start the daemon")?)
            }
            _ => {}
        }
        ensure!(
            begun.elapsed() < PATIENCE,
            "the daemon does not answer; see {}",
            home.log().display()
        );
        tokio::time::sleep(POLL).await;
    }
}

fn spawn(home: &Home) -> anyhow::Result<Child> {
    let log = File::options().create(true).append(true).open(home.log())?;
    let mut command = Command::new(replaced_program().map_or_else(std::env::current_exe, Ok)?);
    command
        .args(["daemon", "run", "--detached"])
        .stdin(Stdio::null())
        .stdout(Stdio::null())
        .stderr(log);
    for name in crate::settings::TOKEN_VARIABLES {
        command.env_remove(name);
    }
    // glibc would keep what each thread once used, and each large block that was ever freed.
    command.env("MALLOC_ARENA_MAX", "2");
    command.env("MALLOC_MMAP_THRESHOLD_", "2097152").env("MALLOC_TRIM_THRESHOLD_", "16777216");
    Ok(command.spawn()?)
}

/// Ends the daemon if `is_unwanted` says so of its build, and waits for it. Gives whether it did.
pub async fn stop(home: &Home, is_unwanted: impl Fn(&str) -> bool) -> anyhow::Result<bool> {
    let _turn = take_turn(home).await?;
    let Some(mut client) = connect(home).await else { return Ok(false) };
    if client.describe(Empty {}).await.is_ok_and(|reply| !is_unwanted(&reply.get_ref().build)) {
        return Ok(false);
    }
    _ = client.stop(Empty {}).await;
    drop(client);
    let begun = Instant::now();
    while is_running(home)? {
        ensure!(
            begun.elapsed() < PATIENCE,
            "the daemon does not stop; see {}",
            home.log().display()
        );
        tokio::time::sleep(POLL).await;
    }
    Ok(true)
}

/// The error for a stream that ended before its summary.
pub fn cut_short() -> anyhow::Error {
    tonic::Status::cancelled("the daemon stopped before it had finished").into()
}
