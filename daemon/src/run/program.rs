//! Runs a program that is no part of a RUN line, and observes it with all that it starts.

use std::cell::RefCell;
use std::ffi::OsString;
use std::path::Path;

use anyhow::{anyhow, ensure};
use mirctl_launch::{Cancel, End, Limits, Run};
use mirctl_probe::Program;

use super::input::{Root, State};
use super::recorder::Recorder;
use super::{Context, Input, PrivateFolder, Scope};
use crate::files::MAX_FILE_BYTES;

/// Gives what the program printed, and the files outside its folder that it depended on. A file
/// that it only looked for counts by its presence, so that relinking a tool changes nothing. Blocks.
pub fn observe_program(
    context: &Context,
    private: &PrivateFolder,
    program: &Path,
    arguments: &[&str],
    stdin: &[u8],
) -> anyhow::Result<(Vec<u8>, Vec<Input>)> {
    mirctl_launch::observation_support()
        .map_err(|why| anyhow!("runs cannot be observed here: {why}"))?;
    private.forbid_reuse();
    let folder = private.path()?;
    let scope = Scope { context, test_folder: folder, private: Some(private) };
    let recorder = RefCell::new(Recorder::new(scope, folder, None));
    let argv: Vec<OsString> =
        [program.into()].into_iter().chain(arguments.iter().map(Into::into)).collect();
    let env = context.settings.environment.iter().map(|(name, value)| (name.into(), value.into()));
    let inspected = Program::inspect(program, context.settings.library_path())?;
    let limits =
        Limits { time: context.timeout, output_bytes: MAX_FILE_BYTES as usize, memory_bytes: None };
    let run = Run {
        env: &Vec::from_iter(env),
        stdin,
        merge_stderr: true,
        observer: Some(&|event| recorder.borrow_mut().note(event)),
        ulimits: context.ulimits,
        ..Run::new(&inspected, &argv, folder, limits)
    };
    let finished = context.host.launcher.run(&run, &Cancel::new()?)?;
    ensure!(matches!(finished.end, End::Exited(_)), "{} did not finish", program.display());
    let inputs =
        recorder.into_inner().finish().inputs.into_iter().filter_map(|input| match input {
            Input::Path(Root::PrivateFolder, ..) | Input::Path(_, _, State::Special) => None,
            Input::Path(_, path, State::File { mode, digest: None, .. }) => {
                Some(Input::Present(path, mode))
            }
            other => Some(other),
        });
    Ok((finished.stdout, inputs.collect()))
}
