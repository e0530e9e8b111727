//! Folders as the protocol's Merkle trees, and back.

use std::collections::{BTreeMap, HashMap};
use std::path::{Component, Path, PathBuf};

use prost::Message;

use crate::client::{Blob, MAX_DOWNLOAD_BYTES};
use crate::{Digest, api};

const MAX_OUTPUT_ENTRIES: usize = 10_000;
const MAX_PATH_BYTES: usize = 4096;

/// A folder being put together.
#[derive(Default)]
pub struct InputFolder(BTreeMap<String, InputEntry>);

enum InputEntry {
    File { digest: Digest, executable: bool },
    InputFolder(InputFolder),
    Encoded(Digest),
}

impl InputFolder {
    /// Adds a file, unless `path` leaves the folder, is not UTF-8, or clashes with another.
    pub fn add_file(&mut self, path: &Path, digest: Digest, executable: bool) -> Option<()> {
        let mut names = Vec::new();
        for component in path.components() {
            match component {
                Component::Normal(name) => names.push(name.to_str()?),
                Component::CurDir => {}
                _ => return None,
            }
        }
        let (name, parents) = names.split_last()?;
        let folder = parents.iter().try_fold(self, |folder, parent| folder.subfolder(parent))?;
        match folder.0.insert(name.to_string(), InputEntry::File { digest, executable }) {
            Some(InputEntry::File { digest: other, .. }) if other == digest => Some(()),
            Some(_) => None,
            None => Some(()),
        }
    }

    /// Adds a folder that is already encoded.
    pub fn add_encoded(&mut self, name: &str, digest: Digest) {
        self.0.insert(name.into(), InputEntry::Encoded(digest));
    }

    /// The folder called `name`, created if the name is free.
    pub fn subfolder(&mut self, name: &str) -> Option<&mut Self> {
        match self.0.entry(name.into()).or_insert_with(|| InputEntry::InputFolder(Self::default()))
        {
            InputEntry::InputFolder(folder) => Some(folder),
            _ => None,
        }
    }

    /// The folder's digest. Its message and its subfolders' are added to `blobs`.
    pub fn encode(self, blobs: &mut Vec<Blob>) -> Digest {
        let mut directory = api::Directory::default();
        for (name, entry) in self.0 {
            let digest = match entry {
                InputEntry::File { digest, executable: is_executable } => {
                    let digest = digest.field();
                    let node_properties = None;
                    directory.files.push(api::FileNode {
                        name,
                        digest,
                        is_executable,
                        node_properties,
                    });
                    continue;
                }
                InputEntry::InputFolder(folder) => folder.encode(blobs),
                InputEntry::Encoded(digest) => digest,
            };
            directory.directories.push(api::DirectoryNode { name, digest: digest.field() });
        }
        let blob = Blob::message(&directory);
        let digest = blob.digest;
        blobs.push(blob);
        digest
    }
}

/// The files in `tree`, sorted, unless it is malformed or huge, or holds a symbolic link.
pub fn flatten(tree: &api::Tree) -> Option<Vec<(PathBuf, Digest)>> {
    let children: HashMap<_, _> =
        tree.children.iter().map(|child| (Digest::of(&child.encode_to_vec()), child)).collect();
    let mut pending = vec![(PathBuf::new(), tree.root.as_ref()?)];
    let (mut files, mut entries, mut bytes) = (Vec::new(), 0, 0);
    while let Some((path, directory)) = pending.pop() {
        entries += directory.files.len() + directory.directories.len();
        if entries > MAX_OUTPUT_ENTRIES || !directory.symlinks.is_empty() {
            return None;
        }
        for file in &directory.files {
            let digest = Digest::parse(file.digest.as_ref()).ok()?;
            bytes = Some(bytes + digest.size).filter(|&total| total <= MAX_DOWNLOAD_BYTES)?;
            files.push((join(&path, &file.name)?, digest));
        }
        for node in &directory.directories {
            let child = children.get(&Digest::parse(node.digest.as_ref()).ok()?)?;
            pending.push((join(&path, &node.name)?, child));
        }
    }
    files.sort_by(|left, right| left.0.cmp(&right.0));
    Some(files)
}

/// Whether `name` names an entry of a folder, and leads nowhere else.
pub fn is_plain_name(name: &str) -> bool {
    !matches!(name, "" | "." | "..") && !name.contains(['/', '\0'])
}

fn join(folder: &Path, name: &str) -> Option<PathBuf> {
    let fits = folder.as_os_str().len() + name.len() < MAX_PATH_BYTES;
    (fits && is_plain_name(name)).then(|| folder.join(name))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn tree_with(name: &str, size: u64) -> api::Tree {
        let digest = Digest { hash: [0; 32], size }.field();
        let file = api::FileNode { name: name.into(), digest, ..Default::default() };
        let child = api::Directory { files: vec![file], ..Default::default() };
        let node =
            api::DirectoryNode { name: "sub".into(), digest: Blob::message(&child).digest.field() };
        let root = api::Directory { directories: vec![node], ..Default::default() };
        api::Tree { root: Some(root), children: vec![child] }
    }

    #[test]
    fn outputs_stay_inside_the_folder_and_the_limit() {
        assert_eq!(flatten(&tree_with("a b", 1)).unwrap()[0].0, Path::new("sub/a b"));
        for name in ["", "..", "../x", "/x"] {
            assert_eq!(flatten(&tree_with(name, 1)), None, "{name}");
        }
        assert_eq!(flatten(&tree_with("a", MAX_DOWNLOAD_BYTES + 1)), None);
    }
}
