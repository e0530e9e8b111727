//! What a rewrite keeps: other programs' text, hard links and extended attributes.

use std::fs::File;
use std::io::{Seek, SeekFrom, Write};
use std::os::unix::fs::MetadataExt;

use rustix::fs::{XattrFlags, getxattr, setxattr};

use crate::support::*;

const ACCESS_ACL: &str = "system.posix_acl_access";

/// A POSIX ACL, as Linux stores it, that gives one more user `permissions`.
fn acl(permissions: u16) -> Vec<u8> {
    let (user, nobody) = (rustix::process::getuid().as_raw(), u32::MAX);
    let entries =
        [(1, 6, nobody), (2, permissions, user), (4, 4, nobody), (16, 6, nobody), (32, 0, nobody)];
    let entries = entries.map(|(tag, permissions, id): (u16, u16, u32)| {
        [&tag.to_le_bytes()[..], &permissions.to_le_bytes(), &id.to_le_bytes()].concat()
    });
    [2u32.to_le_bytes().to_vec(), entries.concat()].concat()
}

fn attribute(world: &World, file: &str, name: &str) -> Option<Vec<u8>> {
    let mut value = [0; 256];
    let length = getxattr(world.path(file), name, &mut value[..]).ok()?;
    Some(value[..length].to_vec())
}

fn inode(world: &World, file: &str) -> u64 {
    world.path(file).metadata().unwrap().ino()
}

#[test]
fn text_written_through_an_earlier_descriptor_is_kept() {
    for (appends, is_linked) in [(true, false), (false, false), (true, true)] {
        let world = World::with(&[("a.ll", &stale(2)), ("b.ll", &stale(3))]);
        if is_linked {
            world.sh("ln a.ll ../twin.ll").exits(0);
        }
        let mut writer =
            File::options().write(true).append(appends).open(world.path("a.ll")).unwrap();
        writer.seek(SeekFrom::End(0)).unwrap();
        world.mirctl("update").exits(1).says("a.ll: refused").says("has it open for writing");
        writer.write_all(b"; more\n").unwrap();
        assert_eq!([world.read("a.ll"), world.read("b.ll")], [stale(2) + "; more\n", fresh(3)]);
        drop(writer);
        world.mirctl("update").exits(0);
        assert_eq!(world.read("a.ll"), fresh(2) + "; more\n");
    }
}

#[test]
fn lines_appended_during_updates_are_all_kept() {
    for is_linked in [false, true] {
        let world = World::with(&[("a.ll", &stale(2))]);
        if is_linked {
            world.sh("ln a.ll ../twin.ll").exits(0);
        }
        let mut appended = String::new();
        for round in 0..8 {
            world.edit("a.ll", &format!("%x, {}", round + 2), &format!("%x, {}", round + 3));
            world.mirctl("check").exits(1);
            let (mut update, mut rng) = (world.spawn("update"), fastrand::Rng::with_seed(round));
            while update.try_wait().unwrap().is_none() {
                let line = format!("; line {}\n", appended.len());
                let mut file = File::options().append(true).open(world.path("a.ll")).unwrap();
                file.write_all(line.as_bytes()).unwrap();
                drop(file);
                appended += &line;
                std::thread::sleep(std::time::Duration::from_millis(rng.u64(..30 * (round + 1))));
            }
        }
        world.mirctl("update").exits(0);
        assert_eq!(world.read("a.ll"), fresh(10) + &appended);
    }
}

#[test]
fn a_reader_keeps_a_whole_text_and_does_not_stop_the_rewrite() {
    let world = World::with(&[("a.ll", &stale(2))]);
    let reader = File::open(world.path("a.ll")).unwrap();
    world.mirctl("update").exits(0);
    assert_eq!(
        [std::io::read_to_string(reader).unwrap(), world.read("a.ll")],
        [stale(2), fresh(2)]
    );
}

#[test]
fn hard_links_stay_one_file_whether_it_grows_or_shrinks() {
    let longer = fresh(2).replace("; CHECK-NEXT:    retq\n", &"; CHECK-NEXT:    nop\n".repeat(9));
    for old in [stale(2), longer] {
        let world = World::with(&[("a.ll", &old)]);
        world.sh("for name in b c d e; do ln a.ll $name.ll; done; ln a.ll ../twin.ll").exits(0);
        let _reader = (old == stale(2)).then(|| File::open(world.path("a.ll")).unwrap());
        world.mirctl("update").exits(0);
        assert_eq!(world.read("../twin.ll"), fresh(2));
        assert_eq!(world.path("../twin.ll").metadata().unwrap().nlink(), 6);
        assert_eq!(world.file_names(), ["a.ll", "b.ll", "c.ll", "d.ll", "e.ll"]);
    }
}

#[test]
fn extended_attributes_and_acls_are_kept_by_an_atomic_write() {
    let world = World::with(&[("tagged.ll", &stale(2)), ("plain.ll", &stale(3))]);
    let kept = [("user.tag", b"\0x".to_vec()), ("user.empty", Vec::new()), (ACCESS_ACL, acl(4))];
    for (name, value) in &kept {
        setxattr(world.path("tagged.ll"), *name, value, XattrFlags::empty()).unwrap();
    }
    setxattr(&world.tests, "system.posix_acl_default", &acl(6), XattrFlags::empty()).unwrap();
    let modes =
        || ["tagged.ll", "plain.ll"].map(|name| world.path(name).metadata().unwrap().mode());
    let (old_modes, old_inode) = (modes(), inode(&world, "tagged.ll"));
    world.mirctl("update").exits(0).says("2 updated");
    for (name, value) in kept {
        assert_eq!(attribute(&world, "tagged.ll", name), Some(value), "{name}");
    }
    assert_eq!(attribute(&world, "plain.ll", ACCESS_ACL), None);
    assert_eq!(modes(), old_modes);
    assert_ne!(inode(&world, "tagged.ll"), old_inode);
}
