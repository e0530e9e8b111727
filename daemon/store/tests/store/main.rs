//! The store through its public interface, on real files.

#![cfg(test)]

mod eviction;
mod faults;
mod processes;
mod values;

use std::path::{Path, PathBuf};

use mirctl_store::{Store, Table};

const MIB: u64 = 1 << 20;
const LARGE_CAP: u64 = 1024 * MIB;

/// A reproducible value that compresses to about half of `length`.
fn value(seed: u64, length: usize) -> Vec<u8> {
    let mut bytes = vec![b' '; length];
    blake3::Hasher::new().update(&seed.to_le_bytes()).finalize_xof().fill(&mut bytes[..length / 2]);
    bytes
}

/// The value that numbered keys have in most tests.
fn numbered(number: u64) -> Vec<u8> {
    value(number, (number * 37 % 3000) as usize)
}

fn fill(store: &Store, numbers: std::ops::Range<u64>) {
    numbers.for_each(|number| store.put(Table::Runs, &number.to_le_bytes(), &numbered(number)));
}

/// How many of `numbers` are present. Each that is must be right.
fn hits(store: &Store, numbers: std::ops::Range<u64>) -> usize {
    let found = numbers.filter_map(|n| Some((n, store.get(Table::Runs, &n.to_le_bytes())?)));
    found.inspect(|(number, value)| assert!(*value == numbered(*number), "key {number}")).count()
}

fn files_under(folder: &Path) -> Vec<PathBuf> {
    let entries = walkdir::WalkDir::new(folder).sort_by_file_name().into_iter().flatten();
    entries.filter(|entry| entry.file_type().is_file()).map(|entry| entry.into_path()).collect()
}

fn copy_folder(from: &Path, to: &Path) {
    for file in files_under(from) {
        let copy = to.join(file.strip_prefix(from).unwrap());
        std::fs::create_dir_all(copy.parent().unwrap()).unwrap();
        std::fs::copy(file, copy).unwrap();
    }
}
