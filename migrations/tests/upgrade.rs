//! The runner, with steps that leave a trace.

use std::io::{self, Write};
use std::{fs, path::Path};

use mirctl_migrations::{Error, MARKER, Step, read_format, upgrade, write_format};

fn trace(folder: &Path, word: &str) -> io::Result<()> {
    let mut file = fs::File::options().create(true).append(true).open(folder.join("trace"))?;
    write!(file, "{word} ")
}

const STEPS: &[Step] = &[
    Step { name: "first", run: |folder| trace(folder, "first") },
    Step {
        name: "second",
        run: |folder| {
            trace(folder, "second")?;
            if folder.join("obstacle").exists() { Err(io::Error::other("blocked")) } else { Ok(()) }
        },
    },
    Step { name: "third", run: |folder| trace(folder, "third") },
];

#[test]
fn only_pending_steps_run_and_in_order() {
    for (format, expected) in [(1, "first second third "), (3, "third "), (4, "")] {
        let folder = tempfile::tempdir().unwrap();
        write_format(folder.path(), format).unwrap();
        upgrade(folder.path(), STEPS).unwrap();
        assert_eq!(fs::read_to_string(folder.path().join("trace")).unwrap_or_default(), expected);
        assert_eq!(read_format(folder.path()).unwrap(), Some(4));
    }
}

#[test]
fn an_interrupted_upgrade_resumes_at_the_step_that_stopped() {
    let folder = tempfile::tempdir().unwrap();
    let folder = folder.path();
    write_format(folder, 1).unwrap();
    fs::write(folder.join("obstacle"), "").unwrap();
    std::assert_matches!(upgrade(folder, STEPS), Err(Error::Step { name: "second", .. }));
    assert_eq!(read_format(folder).unwrap(), Some(2));

    fs::remove_file(folder.join("obstacle")).unwrap();
    upgrade(folder, STEPS).unwrap();
    assert_eq!(fs::read_to_string(folder.join("trace")).unwrap(), "first second second third ");
}

#[test]
fn a_newer_store_is_refused() {
    let folder = tempfile::tempdir().unwrap();
    write_format(folder.path(), 5).unwrap();
    std::assert_matches!(upgrade(folder.path(), STEPS), Err(Error::Newer(5)));
    assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 1);
}

#[test]
fn no_flipped_bit_reads_as_another_format() {
    let folder = tempfile::tempdir().unwrap();
    write_format(folder.path(), 1).unwrap();
    let marker = folder.path().join(MARKER);
    let intact = fs::read(&marker).unwrap();
    for bit in 0..intact.len() * 8 {
        let mut damaged = intact.clone();
        damaged[bit / 8] ^= 1 << (bit % 8);
        fs::write(&marker, damaged).unwrap();
        std::assert_matches!(upgrade(folder.path(), STEPS), Err(Error::Unmarked), "bit {bit}");
    }
}
