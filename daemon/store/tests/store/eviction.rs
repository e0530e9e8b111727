//! The size cap.

use crate::*;

fn du(folder: &Path) -> u64 {
    let output = std::process::Command::new("du").arg("-sk").arg(folder).output().unwrap();
    let text = String::from_utf8(output.stdout).unwrap();
    text.split_whitespace().next().unwrap().parse::<u64>().unwrap() * 1024
}

fn descriptors_under(folder: &Path) -> usize {
    let links = std::fs::read_dir("/proc/self/fd").unwrap().flatten();
    links.filter(|link| link.path().read_link().is_ok_and(|to| to.starts_with(folder))).count()
}

#[test]
fn fifty_rebuilds_stay_under_the_cap_and_keep_what_is_used() {
    let folder = tempfile::tempdir().unwrap();
    let cap = 8 * MIB;
    let store = Store::open(folder.path(), cap);
    let key = |rebuild: u64, test: u64| [rebuild.to_le_bytes(), test.to_le_bytes()].concat();
    fill(&store, 0..50);
    for rebuild in 0..50 {
        for test in 0..40 {
            store.put(Table::Runs, &key(rebuild, test), &value(rebuild + test, 40_000));
        }
        assert_eq!(hits(&store, 0..25), 25, "rebuild {rebuild}");
        assert!((25..50_u64).all(|number| store.contains(Table::Runs, &number.to_le_bytes())));
        store.flush();
        assert!(du(folder.path()) <= cap * 5 / 4, "rebuild {rebuild}");
        assert!(descriptors_under(folder.path()) <= 24, "rebuild {rebuild}");
    }
    let kept = |rebuild| (0..40).filter(|&t| store.contains(Table::Runs, &key(rebuild, t))).count();
    assert_eq!([0, 30, 46, 49].map(kept), [0, 0, 40, 40]);
    assert!(store.stats().disk_bytes >= cap / 2);
}

#[test]
fn gc_applies_a_lowered_cap_and_clear_frees_the_rest() {
    let folder = tempfile::tempdir().unwrap();
    let store = Store::open(folder.path(), 16 * MIB);
    (0..100).for_each(|number| store.put(Table::Blobs, &[number], &value(0, 200_000)));
    drop(store);
    let store = Store::open(folder.path(), 6 * MIB);
    store.gc().unwrap();
    assert!(du(folder.path()) <= 6 * MIB);
    assert!(store.contains(Table::Blobs, &[99]) && !store.contains(Table::Blobs, &[0]));
    store.clear().unwrap();
    assert_eq!((store.stats().entries, files_under(folder.path()).len()), (0, 1));
}

#[test]
fn threads_get_right_values_during_eviction() {
    let folder = tempfile::tempdir().unwrap();
    let store = &Store::open(folder.path(), 4 * MIB);
    std::thread::scope(|scope| {
        for thread in 0..4 {
            scope.spawn(move || {
                for start in (0..2000).step_by(20).map(|start| start + thread * 2000) {
                    fill(store, start..start + 20);
                    hits(store, start / 2..start / 2 + 20);
                    store.flush();
                }
            });
        }
    });
    assert_eq!(store.stats().notice, None);
    assert!((1000..8000).contains(&hits(store, 0..8000)));
}
