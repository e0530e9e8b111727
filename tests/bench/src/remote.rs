//! A second checkout with an empty store, served by `mirctl serve`.

use std::io::{Read, Write};
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::process::Stdio;
use std::thread::{sleep, spawn};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};

use crate::bench::Bench;
use crate::table::{note, repeated, row};
use crate::tests::LlvmTest;

/// The simulated network delay, in each direction.
const DELAY: Duration = Duration::from_millis(20);

pub fn measure(bench: &Bench, tests: &[&LlvmTest], peer: f64) -> Result<()> {
    let (address, store) = (TcpListener::bind("127.0.0.1:0")?.local_addr()?, tempfile::tempdir()?);
    let mut serve = bench.mirctl(&["serve", "--no-auth", "--listen", &address.to_string()]);
    let mut server =
        serve.arg("--dir").arg(store.path()).stdout(Stdio::null()).stderr(Stdio::null()).spawn()?;
    let measured = read_through(bench, tests, peer, address);
    server.kill()?;
    server.wait()?;
    measured
}

fn read_through(bench: &Bench, tests: &[&LlvmTest], peer: f64, server: SocketAddr) -> Result<()> {
    let is_up = |_| TcpStream::connect(server).inspect_err(|_| sleep(DELAY)).is_ok();
    ensure!((0..500).any(is_up), "the server did not start");
    bench
        .time_mirctl(&["check", "--remote-upload", &format!("--remote=grpc://{server}")], tests)?;
    let elsewhere = bench.scratch.join("elsewhere");
    for (case, address) in [("", server), (", 20 ms each way", delayed(server)?)] {
        let mut compiled = 0;
        let seconds = repeated(5, || {
            bench.empty_cache()?;
            std::fs::rename(&bench.tree, &elsewhere)?;
            std::os::unix::fs::symlink(&elsewhere, &bench.tree)?;
            let answer =
                bench.time_mirctl(&["check", &format!("--remote=grpc://{address}")], tests);
            std::fs::remove_file(&bench.tree)?;
            std::fs::rename(&elsewhere, &bench.tree)?;
            answer.inspect(|answer| compiled += answer.compiled()).map(|answer| answer.seconds)
        })?;
        row(&format!("  another path, empty store, shared cache{case}"), &[(peer, seconds)]);
        note(&format!("{compiled} compiled"));
    }
    Ok(())
}

/// An address that leads to `server` with a delay.
fn delayed(server: SocketAddr) -> Result<SocketAddr> {
    let listener = TcpListener::bind("127.0.0.1:0")?;
    let address = listener.local_addr()?;
    spawn(move || {
        listener.incoming().try_for_each(|client| {
            let (client, server) = (client?, TcpStream::connect(server)?);
            forward(client.try_clone()?, server.try_clone()?)?;
            forward(server, client)
        })
    });
    Ok(address)
}

fn forward(mut from: TcpStream, mut to: TcpStream) -> std::io::Result<()> {
    to.set_nodelay(true)?;
    let (queue, queued) = std::sync::mpsc::channel();
    spawn(move || {
        let mut buffer = vec![0; 1 << 16];
        while let Ok(length @ 1..) = from.read(&mut buffer) {
            _ = queue.send((Instant::now() + DELAY, buffer[..length].to_vec()));
        }
    });
    spawn(move || {
        for (due, bytes) in queued {
            sleep(due.saturating_duration_since(Instant::now()));
            to.write_all(&bytes)?;
        }
        to.shutdown(Shutdown::Write)
    });
    Ok(())
}
