//! Damaged, deleted, locked and foreign stores.

use std::fs;
use std::os::unix::fs::FileExt;

use crate::*;

const KEYS: u64 = 2000;

/// Flips bits in `file`, truncates it, overwrites part of it or deletes it.
fn damage(file: &Path, random: &mut fastrand::Rng) {
    let Ok(handle) = fs::File::options().read(true).write(true).open(file) else { return };
    let length = handle.metadata().unwrap().len().max(1);
    match random.u8(..6) {
        0 => handle.set_len(random.u64(..length)).unwrap(),
        1 => handle.write_all_at(&value(random.u64(..), 4096), random.u64(..length)).unwrap(),
        2 => fs::remove_file(file).unwrap(),
        _ => {
            for _ in 0..random.u8(1..20) {
                let (offset, mut byte) = (random.u64(..length), [0]);
                handle.read_at(&mut byte, offset).unwrap();
                handle.write_all_at(&[byte[0] ^ 1 << random.u8(..8)], offset).unwrap();
            }
        }
    }
}

/// `MIRCTL_FAULT_ROUNDS` makes this longer.
#[test]
fn damage_never_gives_a_wrong_value_and_heals() {
    let rounds = std::env::var("MIRCTL_FAULT_ROUNDS").map_or(16, |text| text.parse().unwrap());
    let original = tempfile::tempdir().unwrap();
    for half in [0..KEYS / 2, KEYS / 2..KEYS] {
        fill(&Store::open(original.path(), LARGE_CAP), half);
    }
    for seed in 0..rounds {
        let mut random = fastrand::Rng::with_seed(seed);
        let folder = tempfile::tempdir().unwrap();
        copy_folder(original.path(), folder.path());
        let in_use = random.bool().then(|| Store::open(folder.path(), LARGE_CAP));
        assert!(in_use.as_ref().is_none_or(|store| hits(store, 0..10) == 10));
        let files = files_under(folder.path());
        for _ in 0..random.u8(1..4) {
            damage(&files[random.usize(..files.len())], &mut random);
        }
        let store = in_use.unwrap_or_else(|| Store::open(folder.path(), LARGE_CAP));
        hits(&store, 0..KEYS);
        store.flush();
        drop(store);

        let store = Store::open(folder.path(), LARGE_CAP);
        fill(&store, 0..200);
        assert_eq!((hits(&store, 0..200), store.stats().notice), (200, None), "seed {seed}");
        hits(&store, 200..KEYS);
    }
}

#[test]
fn a_damaged_index_loses_nothing() {
    let folder = tempfile::tempdir().unwrap();
    fill(&Store::open(folder.path(), LARGE_CAP), 0..100);
    for file in files_under(&folder.path().join("generation-1/index")) {
        fs::write(file, value(0, 10_000)).unwrap();
    }
    assert_eq!(hits(&Store::open(folder.path(), LARGE_CAP), 0..100), 100);
}

#[test]
fn a_flipped_bit_costs_one_value_and_does_not_revive_an_older_one() {
    let folder = tempfile::tempdir().unwrap();
    let store = Store::open(folder.path(), LARGE_CAP);
    store.put(Table::History, b"key", b"old");
    fill(&store, 0..10);
    store.put(Table::History, b"key", b"new");
    let log = folder.path().join("generation-1/log");
    let mut bytes = fs::read(&log).unwrap();
    *bytes.last_mut().unwrap() ^= 1;
    fs::write(log, bytes).unwrap();
    assert_eq!(store.get(Table::History, b"key"), None);
    assert!(!store.contains(Table::History, b"key"));
    assert_eq!(hits(&store, 0..10), 10);
}

#[test]
fn a_store_of_unknown_format_is_moved_aside_until_gc() {
    let folder = tempfile::tempdir().unwrap();
    fill(&Store::open(folder.path(), LARGE_CAP), 0..10);
    fs::write(folder.path().join("FORMAT"), "garbage").unwrap();
    fs::write(folder.path().join("notes.txt"), "not ours").unwrap();
    let store = Store::open(folder.path(), LARGE_CAP);
    assert_eq!((hits(&store, 0..10), store.stats().notice), (0, None));
    assert!(folder.path().join("damaged-generations/1/log").exists());
    store.gc().unwrap();
    assert_eq!(files_under(folder.path()), ["FORMAT", "notes.txt"].map(|f| folder.path().join(f)));
}

#[test]
fn a_store_deleted_in_use_starts_again() {
    let parent = tempfile::tempdir().unwrap();
    let folder = parent.path().join("store");
    let store = Store::open(&folder, LARGE_CAP);
    fill(&store, 0..100);
    fs::remove_dir_all(&folder).unwrap();
    fill(&store, 100..200);
    hits(&store, 0..200);
    store.flush();
    fill(&store, 200..300);
    drop(store);
    assert_eq!(hits(&Store::open(&folder, LARGE_CAP), 200..300), 100);
}

#[test]
fn a_locked_store_is_taken_over_once_it_is_free() {
    let folder = tempfile::tempdir().unwrap();
    let first = Store::open(folder.path(), LARGE_CAP);
    fill(&first, 0..10);
    assert!(Store::try_open(folder.path(), LARGE_CAP).is_err());
    let second = Store::open(folder.path(), LARGE_CAP);
    fill(&second, 10..15);
    assert!(second.stats().notice.unwrap().contains("locked"));
    assert_eq!(hits(&second, 0..15), 5);
    drop(first);
    second.flush();
    assert_eq!((hits(&second, 0..15), second.stats().notice), (15, None));
}

#[test]
fn a_newer_store_is_untouched_and_its_stand_in_is_bounded() {
    let folder = tempfile::tempdir().unwrap();
    fill(&Store::open(folder.path(), LARGE_CAP), 0..10);
    mirctl_migrations::write_format(folder.path(), mirctl_migrations::CURRENT + 1).unwrap();
    let contents = || -> Vec<_> {
        files_under(folder.path())
            .into_iter()
            .map(|file| (fs::read(&file).unwrap(), file))
            .collect()
    };
    let before = contents();

    let store = Store::open(folder.path(), LARGE_CAP);
    assert!(store.stats().notice.unwrap().contains("newer release"));
    let large = value(0, 2 << 20);
    (0..40).for_each(|number| store.put(Table::Runs, &[number], &large));
    assert_eq!(store.get(Table::Runs, &[39]), Some(large));
    assert!(!store.contains(Table::Runs, &[0]));
    store.flush();
    assert!(store.gc().is_err() && store.clear().is_err());
    drop(store);
    assert!(contents() == before);
}
