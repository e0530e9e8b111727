//! Hands a checkout's Python code to the interpreter, if the policy lets it run.

use std::path::Path;

use bytes::Bytes;
use mirctl_launch::Access;
use mirctl_store::Table;

use super::Session;
use crate::files;
use crate::key::Key;
use crate::run::{PrivateFolder, RunError, Trace};

impl Session<'_> {
    /// The source of a script or module. Python is not confined, so a watch or an editor gets only
    /// bytes that a command has run.
    pub(super) fn load(&self, path: &Path, touched: &mut Trace) -> Result<Bytes, RunError> {
        let shown = path.display();
        let known = self.script.scripts.files.get(path);
        if known.is_none() {
            self.note_read(path, touched)?;
        }
        let file = files::read(path)
            .map_err(|error| RunError::Failed(format!("cannot read {shown}: {error}")))?;
        let digest = blake3::hash(&file.bytes);
        if known.is_some_and(|known| *known != digest) {
            return Err(RunError::Failed(format!("{shown} changed meanwhile; try again")));
        }
        let cache = &self.runner.context.host.cache;
        let mark = Key::new("script used").text(path).hash(&digest).finish();
        if cache.load::<()>(Table::Digests, &mark).is_none() {
            if self.runner.policy.confines() {
                return Err(RunError::Held(format!("no command has run {shown} as it is now")));
            }
            cache.save(Table::Digests, &mark, &());
        }
        Ok(file.bytes)
    }

    /// Makes a path that the script reads an input of its result.
    pub(super) fn note_read(&self, path: &Path, touched: &mut Trace) -> Result<(), RunError> {
        let private = PrivateFolder::new(self.runner.context.host.scratch.clone());
        touched.merge(self.runner.trace_access(Access::Read, path, self.test, &private)?);
        Ok(())
    }
}
