//! Hashes a large file on all cores.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::Path;

use blake3::hazmat::{self, ChainingValue, HasherExt, Mode};
use blake3::{Hash, Hasher};

use crate::files::{self, Stamp};

/// Small enough to stay in a core's cache between reading and hashing.
const PIECE_BYTES: u64 = 256 << 10;

/// Fails unless the file still has `stamp` afterwards.
pub fn hash_file(path: &Path, stamp: Stamp) -> io::Result<Hash> {
    let (file, _) = files::open(path)?;
    let digest = hash_on_all_cores(&file, stamp.size())?;
    if Stamp::from(&file.metadata()?) != stamp {
        return Err(io::Error::other("it is being written; wait for that to finish"));
    }
    Ok(digest)
}

/// Reads instead of mapping: a linker may cut the file short at any time.
fn hash_on_all_cores(file: &File, length: u64) -> io::Result<Hash> {
    if length <= PIECE_BYTES {
        return Ok(Hasher::new().update_reader(file)?.finalize());
    }
    let (left, right) = hash_halves(file, 0, length)?;
    Ok(hazmat::merge_subtrees_root(&left, &right, Mode::Hash))
}

fn hash_halves(file: &File, start: u64, length: u64) -> io::Result<(ChainingValue, ChainingValue)> {
    let left = hazmat::left_subtree_len(length);
    let halves = rayon_core::join(
        || hash_subtree(file, start, left),
        || hash_subtree(file, start + left, length - left),
    );
    Ok((halves.0?, halves.1?))
}

fn hash_subtree(file: &File, start: u64, length: u64) -> io::Result<ChainingValue> {
    if length > PIECE_BYTES {
        let (left, right) = hash_halves(file, start, length)?;
        return Ok(hazmat::merge_subtrees_non_root(&left, &right, Mode::Hash));
    }
    let mut piece = vec![0; length as usize];
    file.read_exact_at(&mut piece, start)?;
    Ok(Hasher::new().set_input_offset(start).update(&piece).finalize_non_root())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pieces_hash_as_the_whole_does() {
        for length in [0, 1, PIECE_BYTES, PIECE_BYTES + 1, 2 * PIECE_BYTES, 5 * PIECE_BYTES + 1025]
        {
            let bytes: Vec<u8> = (0..length).map(|at| (at % 251) as u8).collect();
            let file = tempfile::tempfile().unwrap();
            file.write_all_at(&bytes, 0).unwrap();
            assert_eq!(hash_on_all_cores(&file, length).unwrap(), blake3::hash(&bytes));
        }
    }
}
