//! What goes in comes out.

use std::collections::HashMap;

use crate::*;

const TABLES: [Table; 7] = [
    Table::Runs,
    Table::Verdicts,
    Table::Texts,
    Table::Digests,
    Table::History,
    Table::Actions,
    Table::Blobs,
];

#[test]
fn random_operations_agree_with_a_map() {
    let folder = tempfile::tempdir().unwrap();
    let mut random = fastrand::Rng::with_seed(1);
    let mut model = HashMap::new();
    for _restart in 0..8 {
        let store = Store::open(folder.path(), LARGE_CAP);
        assert_eq!(store.stats().entries, model.len() as u64);
        for _ in 0..500 {
            let (table, key) = (TABLES[random.usize(..7)], vec![7; random.usize(..40)]);
            match random.u32(..1000) {
                0 => {
                    store.clear().unwrap();
                    model.clear();
                }
                1..5 => store.gc().unwrap(),
                5..10 => store.flush(),
                10..500 => {
                    let bits = random.u32(..18);
                    let bytes = value(random.u64(..), random.usize(..1 << bits));
                    store.put(table, &key, &bytes);
                    model.insert((table, key), bytes);
                }
                _ => {
                    let expected = model.get(&(table, key.clone()));
                    assert_eq!(store.contains(table, &key), expected.is_some());
                    assert_eq!(store.get(table, &key).as_ref(), expected);
                }
            }
        }
        assert_eq!(store.stats().notice, None);
    }
}

#[test]
fn a_value_too_large_for_the_cap_is_refused_and_evicts_nothing() {
    let folder = tempfile::tempdir().unwrap();
    let store = Store::open(folder.path(), 8 * MIB);
    fill(&store, 0..10);
    let error = store.try_put(Table::Blobs, b"huge", &value(0, 10 << 20)).unwrap_err();
    assert_eq!(error.kind(), std::io::ErrorKind::FileTooLarge);
    assert_eq!((hits(&store, 0..10), store.stats().notice), (10, None));
}

fn fixture_values() -> impl Iterator<Item = (Table, Vec<u8>, Vec<u8>)> {
    let lengths = [0, 1, 200, 5000];
    TABLES.into_iter().flat_map(move |table| {
        lengths.map(|length| (table, value(1, length % 47), value(table as u64, length)))
    })
}

#[test]
fn every_format_that_was_ever_released_opens_whole() {
    for format in 1..=mirctl_migrations::CURRENT {
        let fixture = format!("{}/tests/fixtures/format-{format}", env!("CARGO_MANIFEST_DIR"));
        let folder = tempfile::tempdir().unwrap();
        copy_folder(Path::new(&fixture), folder.path());
        let store = Store::open(folder.path(), LARGE_CAP);
        for (table, key, value) in fixture_values() {
            assert_eq!(store.get(table, &key), Some(value), "format {format}, {table:?}");
        }
        assert_eq!(store.stats().entries, fixture_values().count() as u64);
    }
}

#[test]
#[ignore = "writes the fixture of a new format"]
fn write_fixture() {
    let format = mirctl_migrations::CURRENT;
    let fixture = format!("{}/tests/fixtures/format-{format}", env!("CARGO_MANIFEST_DIR"));
    std::fs::create_dir(&fixture).expect("a fixture is never rewritten");
    let store = Store::open(Path::new(&fixture), LARGE_CAP);
    fixture_values().for_each(|(table, key, value)| store.try_put(table, &key, &value).unwrap());
}
