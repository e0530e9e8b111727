//! The execution client, shipping this machine's shell as the tool.

use std::sync::Arc;
use std::time::Duration;

use mirctl_probe::Program;
use mirctl_remote::{Job, JobOutput, RemoteExecutor};
use tokio::sync::mpsc::UnboundedReceiver;

use crate::worker::Behaviour;
use crate::*;

async fn start(behaviour: Behaviour) -> (TestServer, RemoteExecutor, UnboundedReceiver<String>) {
    let server = TestServer::start(|_| {}).await;
    let (address, calls) = worker::start(server.address, behaviour);
    (server, RemoteExecutor::new(&endpoint(address), &[]).unwrap(), calls)
}

fn job(argv: &[&str]) -> Job {
    Job {
        tool: Arc::new(Program::inspect("/bin/sh".as_ref(), None).unwrap()),
        argv: argv.iter().map(|word| word.to_string()).collect(),
        env: vec![("GREETING".into(), "a $b".into())],
        stdin: "from stdin\n".into(),
        files: vec![("in put/x".into(), "kept".into())],
        merge_stderr: false,
        timeout: Duration::from_secs(60),
    }
}

#[tokio::test]
async fn a_job_gets_its_inputs_as_text_and_returns_its_outputs() {
    let (_server, executor, _) = start(Behaviour::Runs).await;
    let script = r#"read line; echo "$line|$GREETING|$1|$2"; echo oops >&2; echo made >out"#;
    let mut job = job(&["sh", "-c", script, "sh", "$(exit) `x` '\"; *", ""]);
    let expected = JobOutput {
        exit_code: 0,
        stdout: "from stdin|a $b|$(exit) `x` '\"; *|\n".into(),
        stderr: "oops\n".into(),
        files: vec![("in put/x".into(), "kept".into()), ("out".into(), "made\n".into())],
    };
    assert_eq!(executor.run(&job).await.as_ref(), Some(&expected), "{:?}", executor.warning());

    job.merge_stderr = true;
    let stdout = [expected.stdout.clone(), expected.stderr.clone()].concat().into();
    assert_eq!(executor.run(&job).await, Some(JobOutput { stdout, stderr: "".into(), ..expected }));
}

#[tokio::test]
async fn the_tool_sees_its_bare_name_and_goes_up_once() {
    let (_server, executor, mut calls) = start(Behaviour::CutsStreams).await;
    let job = job(&["my tool", "-c", "echo $0"]);
    for output in futures::future::join_all([(); 4].map(|()| executor.run(&job))).await {
        assert_eq!(output.unwrap().stdout, "my tool\n");
    }
    let calls = std::iter::from_fn(|| calls.try_recv().ok());
    let files = job.tool.files().count();
    assert_eq!(calls.filter(|path| path.ends_with("/Write")).count(), files);
}

#[tokio::test]
async fn a_job_that_is_lost_or_has_too_long_a_timeout_is_submitted_again() {
    for behaviour in [
        Behaviour::ForgetsTheFirstJob,
        Behaviour::IsUnavailableAtFirst,
        Behaviour::LimitsTimeouts(1200),
        Behaviour::LimitsTimeouts(30),
    ] {
        let (_server, executor, _) = start(behaviour).await;
        let job = Job { timeout: Duration::from_secs(1800), ..job(&["sh", "-c", "echo done"]) };
        let output = executor.run(&job).await.map(|output| output.stdout);
        assert_eq!((output, executor.warning()), (Some("done\n".into()), None));
    }
}

#[tokio::test]
async fn an_oversized_input_costs_only_its_own_job() {
    let server = TestServer::start(|options| options.max_blob_bytes = 4 << 20).await;
    let (address, _calls) = worker::start(server.address, Behaviour::Runs);
    let executor = RemoteExecutor::new(&endpoint(address), &[]).unwrap();
    let small = job(&["sh", "-c", ":"]);
    assert_eq!(executor.run(&Job { stdin: noise(0, 5 * MIB), ..small.clone() }).await, None);
    assert!(executor.run(&small).await.is_some(), "{:?}", executor.warning());
}

#[tokio::test]
async fn what_cannot_be_shipped_or_fails_is_left_to_run_locally() {
    let (_server, executor, _) = start(Behaviour::Runs).await;
    let sound = job(&["sh", "-c", ":"]);
    let with_file = |path: &str| Job {
        files: [sound.files.clone(), vec![(path.into(), "other".into())]].concat(),
        ..sound.clone()
    };
    for job in [
        job(&[]),
        job(&["bin/sh", "-c", ":"]),
        job(&["sh", "-c", ":", "--profile=/some/file"]),
        job(&["sh", "-c", ":", "../file"]),
        job(&["sh", "-c", "exit 3"]),
        with_file("../x"),
        with_file("/x"),
        with_file("in put"),
        with_file("in put/x"),
    ] {
        assert_eq!(executor.run(&job).await, None, "{:?} {:?}", job.argv, job.files);
    }
    assert!(executor.run(&sound).await.is_some());
    assert_eq!(executor.warning(), None);
}

#[tokio::test]
async fn a_service_that_cannot_run_tools_is_given_up() {
    let (server, broken, _) = start(Behaviour::CannotStart).await;
    let cache_only = RemoteExecutor::new(&endpoint(server.address), &[]).unwrap();
    for (executor, reason) in [(broken, "Exec format error"), (cache_only, "not implemented")] {
        assert_eq!(executor.run(&job(&["sh", "-c", ":"])).await, None);
        assert!(executor.warning().unwrap().contains(reason), "{:?}", executor.warning());
    }
}

#[tokio::test]
async fn a_job_that_no_worker_takes_is_withdrawn_and_the_next_is_still_offered() {
    let (_server, executor, mut calls) = start(Behaviour::NeverLeavesTheQueue).await;
    let job = Job { timeout: Duration::from_millis(500), ..job(&["sh", "-c", ":"]) };
    for _ in 0..2 {
        assert_eq!(executor.run(&job).await, None);
        let cancelled =
            async { while !calls.recv().await.unwrap().ends_with("/CancelOperation") {} };
        tokio::time::timeout(Duration::from_secs(20), cancelled).await.unwrap();
    }
    assert!(executor.warning().unwrap().contains("no worker"));
}

#[tokio::test]
async fn a_job_that_hangs_is_taken_back_when_there_is_room_here() {
    let (_server, executor, _calls) = start(Behaviour::NeverFinishes).await;
    let job = Job { timeout: Duration::from_millis(500), ..job(&["sh", "-c", ":"]) };
    assert_eq!(executor.run_or_take_back(&job, async { "room" }).await, Err("room"));
    assert!(executor.warning().unwrap().contains("no worker"));
}

#[tokio::test(start_paused = true)]
async fn a_silent_service_is_given_up_sooner_than_a_busy_one() {
    let silent = std::net::TcpListener::bind(ANY_PORT).unwrap();
    let executor = RemoteExecutor::new(&endpoint(silent.local_addr().unwrap()), &[]).unwrap();
    let job = job(&["sh", "-c", ":"]);
    assert_eq!(tokio::time::timeout(Duration::from_secs(4), executor.run(&job)).await, Ok(None));
    assert!(executor.warning().unwrap().contains("too slow"));
}

#[tokio::test]
async fn dropping_a_job_cancels_its_operation() {
    let (_server, executor, mut calls) = start(Behaviour::NeverFinishes).await;
    let job = job(&["sh", "-c", ":"]);
    // A job that is dropped before the service has named it has nothing to cancel.
    for attempt in 1..100 {
        let limit = Duration::from_millis(50 * attempt);
        assert!(tokio::time::timeout(limit, executor.run(&job)).await.is_err());
        if std::iter::from_fn(|| calls.try_recv().ok())
            .any(|path| path.ends_with("/CancelOperation"))
        {
            return;
        }
    }
    panic!("no operation was cancelled");
}

#[test]
fn calls_make_small_futures_that_can_move_between_threads() {
    fn size(future: impl Future + Send) -> usize {
        size_of_val(&future)
    }
    let endpoint = endpoint(ANY_PORT.parse().unwrap());
    let cache = RemoteCache::new(&endpoint).unwrap();
    assert!(size(cache.get(&[0; 32])) + size(cache.put(&[0; 32], Bytes::new())) < 4096);
    assert!(size(RemoteExecutor::new(&endpoint, &[]).unwrap().run(&job(&["sh"]))) < 4096);
}
