//! The shared cache: `mirctl serve`, and commands that use it.

use std::fs::File;
use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::process::Child;
use std::time::Duration;

use bstr::ByteSlice;
use rustix::process::Signal;
use serde_json::Value;

use crate::support::*;

const ANY_PORT: &str = "127.0.0.1:0";
const READ_TOKEN: &str = "a-token-that-only-reads";
const WRITE_TOKEN: &str = "a-token-that-also-writes";
const ZSTD_MAGIC: [u8; 4] = [0x28, 0xB5, 0x2F, 0xFD];

struct Server {
    world: World,
    process: Child,
}

impl Server {
    fn open() -> Server {
        Server::start(World::new(), "--no-auth")
    }

    fn with_tokens() -> Server {
        let mut world = World::with(&[("read", &format!("\u{feff}{READ_TOKEN}\r\n"))]);
        world.env.insert("MIRCTL_SERVE_WRITE_TOKEN", WRITE_TOKEN.into());
        Server::start(world, "--read-token-file read --log-level trace")
    }

    fn start(world: World, flags: &str) -> Server {
        let process = Server::spawn(&world, flags);
        Server { world, process }
    }

    fn spawn(world: &World, flags: &str) -> Child {
        let mut serve = world.command("mirctl");
        serve.args(["serve", "--listen", ANY_PORT, "--metrics-listen", ANY_PORT]);
        serve.args(flags.split(' ')).stderr(File::create(world.path("log")).unwrap());
        serve.spawn().unwrap()
    }

    /// A field of the line that it logs once it listens.
    fn announced(&self, field: &str) -> String {
        eventually("the server listens", || self.world.read("log").contains('\n'));
        let log = self.world.read("log");
        let line: Value = serde_json::from_str(log.lines().next().unwrap()).expect(&log);
        line[field].as_str().expect(&log).to_owned()
    }

    fn url(&self) -> String {
        format!("grpc://{}", self.announced("address"))
    }

    fn metrics(&self) -> String {
        let mut stream = TcpStream::connect(self.announced("metrics_address")).unwrap();
        stream.write_all(b"GET /metrics HTTP/1.0\r\n\r\n").unwrap();
        std::io::read_to_string(stream).unwrap()
    }

    /// A URL that leads here, with `meddle` applied to each piece of traffic.
    fn url_through(&self, meddle: fn(&mut [u8])) -> String {
        let ((listener, url), address) = (listen(), self.announced("address"));
        let forward = move |mut from: TcpStream, mut to: TcpStream| {
            std::thread::spawn(move || {
                let mut buffer = vec![0; 1 << 16];
                while let Ok(length @ 1..) = from.read(&mut buffer) {
                    meddle(&mut buffer[..length]);
                    to.write_all(&buffer[..length])?;
                }
                to.shutdown(Shutdown::Write)
            })
        };
        std::thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let server = TcpStream::connect(&address).unwrap();
                forward(client.try_clone().unwrap(), server.try_clone().unwrap());
                forward(server, client);
            }
        });
        url
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        _ = self.process.kill();
        _ = self.process.wait();
    }
}

/// A port that takes connections and says nothing, and its URL.
fn listen() -> (TcpListener, String) {
    let listener = TcpListener::bind(ANY_PORT).unwrap();
    let url = format!("grpc://{}", listener.local_addr().unwrap());
    (listener, url)
}

/// Three stale tests, at a new path and with an empty store.
fn checkout(remote: &str) -> World {
    let by_path = stale_with("llc -mtriple=x86_64-- -o - %s");
    let mut world = World::with(&[("a.ll", &stale(2)), ("b.ll", &stale(3)), ("c.ll", &by_path)]);
    world.env.insert("MIRCTL_REMOTE", remote.into());
    world
}

/// Regenerates a checkout, which must succeed with one warning about the remote.
#[track_caller]
fn survives(world: &World, flags: &str, warning: &str) {
    let ran = world.mirctl(&format!("update {flags}")).exits(0).says(warning);
    assert_eq!(ran.stderr.matches("warning").count(), 1, "{}", ran.stderr);
    assert_eq!([world.read("a.ll"), world.read("b.ll")], [fresh(2), fresh(3)]);
}

#[test]
fn results_reach_another_checkout_and_the_same_tools_installed_elsewhere() {
    let server = Server::open();
    let (first, mut second) = (checkout(&server.url()), checkout(&server.url()));
    assert_eq!(first.compiled("update --remote-upload"), 3);
    let toolchain = second.use_own_toolchain();
    assert_eq!(second.compiled("update"), 0);
    assert_eq!([second.read("a.ll"), second.read("c.ll")], [fresh(2), first.read("c.ll")]);
    second.env.remove("MIRCTL_REMOTE");
    second.sh("mkdir moved; mv *.ll moved").exits(0);
    assert_eq!(second.compiled("check"), 0);

    toolchain.set_library(true);
    assert_eq!(second.compiled(&format!("update --remote {}", server.url())), 3);
    assert_eq!(second.read("moved/a.ll"), fresh(2).replace("leal", ALTERED));
}

#[test]
fn the_summary_tells_local_from_remote_hits() {
    let server = Server::open();
    let (first, second) = (checkout(&server.url()), checkout(&server.url()));
    first.mirctl("check --remote-upload").omits("remote)");
    second.mirctl("check a.ll").says("1 cached (0 local, 1 remote)");
    second.mirctl("check").says("3 cached (1 local, 2 remote)");
}

#[test]
fn hand_written_tests_are_shared_too() {
    let server = Server::open();
    let in_steps = "; RUN: llc < %s -mtriple=i686-- -o %t\n; RUN: FileCheck %s < %t\n";
    let in_steps = hand_written("addl $2").replace(RUN, in_steps);
    let tests = [
        ("passes.ll", &*hand_written("leal 2")),
        ("fails.ll", &hand_written("leal 3")),
        ("steps.ll", &in_steps),
    ];
    let (first, mut second) = (World::with(&tests), World::with(&tests));
    let test = format!("test --remote {}", server.url());
    assert_eq!(first.compiled(&format!("{test} --remote-upload")), 2);
    second.use_own_toolchain();
    assert_eq!(second.compiled(&test), 0);
    assert_eq!(second.statuses(&test), "fails.ll fail, passes.ll pass, steps.ll pass");
}

#[test]
fn nothing_goes_up_without_the_flag_and_everything_before_the_command_ends() {
    let server = Server::open();
    let first = checkout(&server.url_through(|_| std::thread::sleep(Duration::from_millis(30))));
    assert_eq!(first.compiled("check"), 3);
    let metrics = server.metrics();
    assert!(metrics.contains("GetActionResult") && metrics.contains("mirctl_store_entries 0\n"));

    let daemon = first.daemon_pid().unwrap();
    assert_eq!(first.compiled("check --remote-upload"), 0);
    signal(daemon, Signal::KILL);
    assert_eq!(checkout(&server.url()).compiled("check"), 0);
}

#[test]
fn a_remote_that_is_down_costs_one_warning() {
    let (_, url) = listen();
    survives(&checkout(&url), "--remote-upload", "went on without the remote cache");
    survives(&checkout(""), &format!("--remote-exec {url}"), "went on without remote execution");
    checkout(&url).mirctl("grep leal").exits(0).says("went on without the remote cache");
}

#[test]
fn a_silent_remote_costs_one_warning() {
    let (_listener, url) = listen();
    survives(&checkout(&url), "--remote-upload", "it is too slow");
}

#[test]
fn a_remote_that_takes_nothing_costs_one_warning() {
    let server = Server::start(World::new(), "--no-auth --max-blob-size 10B");
    survives(&checkout(&server.url()), "--remote-upload", "did not upload");
    let as_farm = format!("--remote-exec {}", server.url());
    survives(&checkout(""), &as_farm, "went on without remote execution");
}

#[test]
fn a_corrupt_remote_costs_one_warning() {
    let server = Server::open();
    checkout(&server.url()).mirctl("update --remote-upload").exits(0);
    let flipping = server.url_through(|piece| {
        let starts: Vec<_> = piece.find_iter(&ZSTD_MAGIC).collect();
        starts.into_iter().for_each(|start| piece[start] ^= 1);
    });
    survives(&checkout(&flipping), "-j2", "does not match its digest");
    let garbling = server.url_through(|piece| piece.fill(b'?'));
    survives(&checkout(&garbling), "--remote-upload", "went on without the remote cache");
}

#[test]
fn each_token_does_what_it_should_and_is_kept_nowhere() {
    let server = Server::with_tokens();
    let holding = |token: &str| {
        let mut world = checkout(&server.url());
        world.env.insert("MIRCTL_REMOTE_TOKEN", token.into());
        world
    };
    survives(&holding(""), "--remote-upload", "needs a bearer token");
    survives(&holding("a-token-that-is-wrong"), "--remote-upload", "does not know the token");
    survives(&holding(READ_TOKEN), "--remote-upload", "can only read");
    let writer = holding(WRITE_TOKEN);
    assert_eq!(writer.compiled("update --remote-upload"), 3);
    assert_eq!(holding(READ_TOKEN).compiled("update"), 0);

    let daemon = writer.daemon_pid().unwrap();
    let search = format!("grep -rlaF -D skip -e {WRITE_TOKEN} -e {READ_TOKEN}");
    writer.sh(&format!("mirctl watch . >&2; {search} .. /proc/{daemon}/environ")).exits(1);
    server.world.sh(&format!("{search} log mirctl-cache")).exits(1);
    writer.mirctl("check --help").exits(0).omits(WRITE_TOKEN);
    server.world.mirctl("serve --help").exits(0).omits(WRITE_TOKEN);
}

#[test]
fn a_remote_that_only_the_checkout_names_is_read_but_gets_no_token_and_no_upload() {
    let named_by_checkout = |server: &Server| {
        let mut world = checkout("");
        world.env.insert("MIRCTL_REMOTE_TOKEN", WRITE_TOKEN.into());
        world.write("mirctl.toml", format!("remote = \"{}\"\n", server.url()));
        world
    };
    let (open, closed) = (Server::open(), Server::with_tokens());
    let world = named_by_checkout(&closed);
    world.mirctl("update --remote-upload").exits(2).says("add --remote");
    survives(&world, "-j2", "needs a bearer token");
    world.mirctl("cache clear").exits(0);
    world.mirctl(&format!("check --remote-upload --remote {}", open.url())).omits("warning");
    assert_eq!(named_by_checkout(&open).compiled("check"), 0);
}

#[test]
fn watches_and_editors_use_no_remote() {
    let (listener, url) = listen();
    let world = checkout(&url);
    world.write("mirctl.toml", format!("remote = \"{url}\"\n"));
    assert_eq!(world.feed("update --stdin-path a.ll", &stale(7)).exits(0).stdout, fresh(7));
    world.mirctl("watch .").exits(0);
    assert_eq!(world.statuses("status --wait"), "a.ll stale, b.ll stale, c.ll stale");
    listener.set_nonblocking(true).unwrap();
    assert_eq!(listener.accept().unwrap_err().kind(), std::io::ErrorKind::WouldBlock);
}

#[test]
fn the_server_is_closed_by_default() {
    let mut world = World::new();
    world.mirctl("serve --listen 127.0.0.1:0").exits(2).says("there is no read token");
    world.env.insert("MIRCTL_SERVE_READ_TOKEN", READ_TOKEN.into());
    world.mirctl("serve --listen 127.0.0.1:0").exits(2).says("there is no write token");
    world.env.insert("MIRCTL_SERVE_WRITE_TOKEN", WRITE_TOKEN.into());
    world.mirctl("serve --listen 0.0.0.0:0").exits(2).says("--tls-cert");
    world.mirctl("serve --listen 0.0.0.0:0 --no-auth").exits(2).says("loopback only");
    assert_eq!(world.file_names(), [""; 0]);
}

#[test]
fn the_server_stops_cleanly_and_its_successor_has_its_results() {
    let mut server = Server::open();
    assert_eq!(checkout(&server.url()).compiled("check --remote-upload"), 3);
    let rival = server.world.mirctl(&format!("serve --no-auth --listen {ANY_PORT}"));
    rival.exits(2).says("another process has locked it");
    signal(server.process.id(), Signal::TERM);
    assert!(server.process.wait().unwrap().success());
    assert!(server.world.read("log").lines().last().unwrap().contains("\"stopped\""));
    server.process = Server::spawn(&server.world, "--no-auth");
    assert_eq!(checkout(&server.url()).compiled("check"), 0);
}

#[test]
fn a_result_that_outlasted_a_relink_is_not_uploaded() {
    let (server, tool) = (Server::open(), SmallLlc::new("g++", "-O2 -ffunction-sections", &[]));
    let (world, test) = (&tool.world, format!("test . --remote {}", server.url()));
    world.mirctl("test .").exits(0);
    tool.rebuild("N * 37", "N * 41");
    assert_eq!(world.compiled(&format!("{test} --remote-upload")), 1);
    world.mirctl("cache clear").exits(0);
    assert_eq!(world.compiled(&test), CASES.len() as u64 - 1);
}
