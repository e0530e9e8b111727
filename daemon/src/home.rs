//! Where the daemon keeps its socket, log, watches and store.

use std::fs::{DirBuilder, File};
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};

/// The longest socket path that every Unix takes.
const MAX_SOCKET_PATH: usize = 100;

#[derive(Clone, Debug)]
pub struct Home {
    state: PathBuf,
    cache: PathBuf,
}

/// A socket's path, valid while this value lives.
pub struct SocketAddress {
    pub path: PathBuf,
    _folder: Option<File>,
}

impl Home {
    /// `MIRCTL_HOME`, else the XDG folders. Creates them for their owner alone.
    pub fn from_environment() -> anyhow::Result<Home> {
        let variable =
            |name| std::env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
        let xdg = |name, default| {
            let base = variable(name).filter(|path| path.is_absolute());
            let base = base.or_else(|| Some(std::env::home_dir()?.join(default)));
            base.map(|base| base.join("mirctl")).context("there is no home folder; set MIRCTL_HOME")
        };
        let home = match variable("MIRCTL_HOME").map(std::path::absolute).transpose()? {
            Some(home) => Home { state: home.clone(), cache: home },
            None => Home {
                state: xdg("XDG_STATE_HOME", ".local/state")?,
                cache: xdg("XDG_CACHE_HOME", ".cache")?,
            },
        };
        for folder in [&home.runtime(), &home.store()] {
            make_private(folder).with_context(|| {
                format!("cannot use {}; set MIRCTL_HOME to a folder of your own", folder.display())
            })?;
        }
        Ok(home)
    }

    fn runtime(&self) -> PathBuf {
        self.state.join("run")
    }

    pub fn socket(&self) -> PathBuf {
        self.runtime().join("daemon.sock")
    }

    /// A way to name the socket that is short enough to bind or connect to.
    pub fn socket_address(&self) -> io::Result<SocketAddress> {
        let path = self.socket();
        if path.as_os_str().len() <= MAX_SOCKET_PATH {
            return Ok(SocketAddress { path, _folder: None });
        }
        let folder = File::open(self.runtime())?;
        let path = format!("/proc/self/fd/{}/daemon.sock", folder.as_raw_fd()).into();
        Ok(SocketAddress { path, _folder: Some(folder) })
    }

    /// The file that a daemon keeps locked for its whole life.
    pub fn daemon_lock(&self) -> io::Result<File> {
        File::create(self.runtime().join("daemon.lock"))
    }

    /// The file that a client locks while it starts or replaces the daemon.
    pub fn start_lock(&self) -> io::Result<File> {
        File::create(self.runtime().join("start.lock"))
    }

    pub fn log(&self) -> PathBuf {
        self.state.join("daemon.log")
    }

    pub(crate) fn watches(&self) -> PathBuf {
        self.state.join("watches.json")
    }

    pub(crate) fn toolchains(&self) -> PathBuf {
        self.state.join("toolchains.json")
    }

    pub(crate) fn store(&self) -> PathBuf {
        self.cache.join("store")
    }

    /// Holds the tools' private folders. Emptied when a daemon starts.
    pub(crate) fn scratch(&self) -> PathBuf {
        self.runtime().join("scratch")
    }
}

fn make_private(folder: &Path) -> anyhow::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
    let metadata = folder.metadata()?;
    ensure!(metadata.uid() == rustix::process::geteuid().as_raw(), "it belongs to another user");
    if metadata.mode() & 0o077 != 0 {
        std::fs::set_permissions(folder, PermissionsExt::from_mode(0o700))?;
    }
    Ok(())
}
