//! Starts and stops cache servers on loopback.

use std::fs::{self, File};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command};
use std::time::Duration;

use anyhow::{Result, bail};
use mirctl_remote::Endpoint;
use rustix::process::{Pid, Signal, kill_process_group};

use crate::Setup;

/// A cap that nothing here reaches.
pub const LARGE_CAP_MIB: u32 = 2048;
/// The token for a server started by [`Server::with_tokens`].
pub const WRITE_TOKEN: &str = "interop-write-token";

const POLL: Duration = Duration::from_millis(100);
const POLLS: u32 = 600;

/// A cache server's implementation.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Implementation {
    /// `mirctl serve`.
    Mirctl,
    /// BuildGrid.
    BuildGrid,
    /// buildbox-casd, which also executes.
    Casd,
}

/// A running server, stopped when dropped.
pub struct Server {
    /// Where it listens.
    pub address: SocketAddr,
    process: Child,
    folder: tempfile::TempDir,
}

impl Server {
    /// Starts an empty server that needs no token and evicts above `cap_mib`.
    pub fn start(setup: &Setup, kind: Implementation, cap_mib: u32) -> Result<Self> {
        Self::spawn(|address, folder| match kind {
            Implementation::Mirctl => {
                let mut command = serve(setup, address, folder);
                command.args(["--no-auth", &format!("--max-size={cap_mib}MiB")]);
                Ok(command)
            }
            Implementation::BuildGrid => {
                let config = folder.join("server.yml");
                fs::write(&config, buildgrid_config(address, cap_mib))?;
                let mut command = setup.peers.command(&setup.peers.program("bgd"));
                command.args(["server", "start"]).arg(config);
                Ok(command)
            }
            Implementation::Casd => {
                let mut command = setup.peers.command(&setup.peers.buildbox("buildbox-casd"));
                let runner = setup.peers.buildbox("buildbox-run");
                command.args([format!("--bind={address}"), format!("--quota-high={cap_mib}M")]);
                command.arg(format!("--buildbox-run={}", runner.display()));
                command.arg("--jobs=2").arg(folder.join("data"));
                Ok(command)
            }
        })
    }

    /// Starts `mirctl serve`, closed to all but [`WRITE_TOKEN`].
    pub fn with_tokens(setup: &Setup) -> Result<Self> {
        Self::spawn(|address, folder| {
            let mut command = serve(setup, address, folder);
            command.env("MIRCTL_SERVE_READ_TOKEN", "interop-read-token");
            command.env("MIRCTL_SERVE_WRITE_TOKEN", WRITE_TOKEN).arg("--log-level=trace");
            Ok(command)
        })
    }

    fn spawn(command: impl FnOnce(SocketAddr, &Path) -> Result<Command>) -> Result<Self> {
        let folder = tempfile::tempdir()?;
        let address = TcpListener::bind("127.0.0.1:0")?.local_addr()?;
        let log = File::create(folder.path().join("log"))?;
        let mut command = command(address, folder.path())?;
        let process = command.stdout(log.try_clone()?).stderr(log).process_group(0).spawn()?;
        let mut server = Self { address, process, folder };
        for _ in 0..POLLS {
            if server.process.try_wait()?.is_some() {
                break;
            }
            if TcpStream::connect(address).is_ok() {
                return Ok(server);
            }
            std::thread::sleep(POLL);
        }
        bail!("{command:?} did not start:\n{}", server.log()?)
    }

    /// How a client reaches it.
    pub fn endpoint(&self) -> Endpoint {
        Endpoint { url: format!("grpc://{}", self.address), ..Default::default() }
    }

    /// What it has printed.
    pub fn log(&self) -> Result<String> {
        Ok(fs::read_to_string(self.folder.path().join("log"))?)
    }

    /// The folder that it keeps blobs in.
    pub fn data(&self) -> PathBuf {
        self.folder.path().join("data")
    }

    /// Its peak resident memory in KiB, and the processor seconds that it has used.
    pub fn usage(&self) -> Option<(u64, f64)> {
        let read = |name| fs::read_to_string(format!("/proc/{}/{name}", self.process.id())).ok();
        let (status, stat) = (read("status")?, read("stat")?);
        let peak = status.split_once("VmHWM:")?.1.split_whitespace().next()?.parse().ok()?;
        let user_and_system = stat.rsplit_once(") ")?.1.split(' ').skip(11).take(2);
        let ticks: f64 = user_and_system.filter_map(|ticks| ticks.parse::<f64>().ok()).sum();
        Some((peak, ticks / rustix::param::clock_ticks_per_second() as f64))
    }

    /// Sends SIGTERM, and says whether it then exited with success.
    pub fn stop(&mut self) -> bool {
        for signal in [Signal::TERM, Signal::KILL] {
            if let Ok(None) = self.process.try_wait() {
                let _ = kill_process_group(Pid::from_child(&self.process), signal);
            }
            for _ in 0..POLLS / 4 {
                if let Ok(Some(status)) = self.process.try_wait() {
                    return status.success();
                }
                std::thread::sleep(POLL);
            }
        }
        false
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.stop();
    }
}

fn serve(setup: &Setup, address: SocketAddr, folder: &Path) -> Command {
    let mut command = Command::new(&setup.mirctl);
    command.args(["serve", &format!("--listen={address}"), "--dir"]).arg(folder.join("data"));
    command
}

/// BuildGrid's configuration. Blobs are in memory, since BuildGrid's disk storage does not evict.
fn buildgrid_config(address: SocketAddr, cap_mib: u32) -> String {
    format!(
        r#"server:
  - !channel {{address: "{address}", insecure-mode: true}}
authorization: {{method: none}}
monitoring: {{enabled: false}}
storages:
  - !lru-storage &blobs {{size: {cap_mib}M}}
caches:
  - !lru-action-cache &actions {{storage: *blobs, max-cached-refs: 100000}}
instances:
  - name: ""
    services:
      - !action-cache {{cache: *actions}}
      - !cas {{storage: *blobs}}
      - !bytestream {{storage: *blobs}}
thread-pool-size: 512
"#
    )
}
