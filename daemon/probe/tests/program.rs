//! Inspects this machine's own programs.

use std::fs;

use mirctl_probe::Program;

#[test]
fn the_library_path_chooses_a_library_and_a_change_to_it_shows() {
    let folder = tempfile::Builder::new().prefix("my libraries").tempdir().unwrap();
    let inspect = || Program::inspect("/bin/sh".as_ref(), folder.path().to_str()).unwrap();
    let usual = inspect();
    let (name, original) = &usual.libraries[0];
    assert!(usual.loader.is_some() && usual.is_current() && usual.is_search_unchanged());

    let copy = folder.path().join(name);
    fs::copy(original, &copy).unwrap();
    // The folder may have been made within this tick of the clock.
    fs::File::open(folder.path()).unwrap().set_modified(std::time::UNIX_EPOCH).unwrap();
    assert!(usual.is_current() && !usual.is_search_unchanged());

    let own = inspect();
    assert!(own.files().any(|file| file == copy) && !own.has_same_files(&usual));
    fs::write(&copy, "cut short").unwrap();
    assert!(!own.is_current());
}

#[test]
fn a_script_has_only_itself_and_a_torn_program_is_an_error() {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, "#!/bin/sh\n").unwrap();
    let script = Program::inspect(file.path(), None).unwrap();
    assert!(script.is_script && script.files().eq([file.path()]));

    fs::write(&file, &fs::read("/bin/sh").unwrap()[..100]).unwrap();
    let error = Program::inspect(file.path(), None).unwrap_err();
    assert!(error.to_string().contains("cut short"), "{error}");
}
