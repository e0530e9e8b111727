//! Path resolution that reports the links and folders on the way.

use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path, PathBuf};

/// The kernel's limit on symbolic links in one path.
const MAX_LINKS: usize = 40;

/// Where a path leads, and what decided that.
#[derive(Clone, Debug, PartialEq)]
pub struct Route {
    /// The real path. Its last parts need not exist.
    pub end: PathBuf,
    /// Each symbolic link that was followed, and each folder that `..` left.
    pub via: Vec<PathBuf>,
}

/// How to resolve a path.
#[derive(Clone, Copy)]
pub struct Resolver<'a> {
    /// The real path of the folder where a relative path starts.
    pub base: &'a Path,
    /// Whether a symbolic link at the end is followed.
    pub follows: bool,
    /// What `/proc/self` stands for, if the path is another process's.
    pub process: Option<&'a Path>,
}

impl Resolver<'_> {
    /// Resolves `path` as the kernel would. `None` if its links form a loop.
    pub fn resolve(&self, path: &Path) -> Option<Route> {
        let mut route = Route { end: self.base.to_owned(), via: Vec::new() };
        self.walk(&mut route, path, self.follows, &mut 0)?;
        Some(route)
    }

    fn walk(&self, route: &mut Route, path: &Path, follows: bool, links: &mut usize) -> Option<()> {
        let text = path.as_os_str().as_bytes();
        let follows = follows || text.ends_with(b"/") || text.ends_with(b"/.");
        let mut parts = path.components().peekable();
        while let Some(part) = parts.next() {
            match part {
                Component::Normal(name) => route.end.push(name),
                Component::ParentDir => {
                    route.via.push(route.end.clone());
                    route.end.pop();
                    continue;
                }
                Component::RootDir | Component::Prefix(_) => {
                    route.end.push(part);
                    continue;
                }
                Component::CurDir => continue,
            }
            let is_self =
                ["/proc/self", "/proc/thread-self"].iter().any(|own| route.end == Path::new(own));
            if let Some(process) = self.process.filter(|_| is_self) {
                process.clone_into(&mut route.end);
            } else if (follows || parts.peek().is_some())
                && let Ok(target) = route.end.read_link()
            {
                *links += 1;
                if *links > MAX_LINKS {
                    return None;
                }
                route.via.push(route.end.clone());
                route.end.pop();
                self.walk(route, &target, true, links)?;
            }
        }
        Some(())
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::symlink;

    use super::*;

    #[test]
    fn a_route_ends_where_the_kernel_does() {
        let folder = tempfile::tempdir().unwrap();
        let base = folder.path().canonicalize().unwrap();
        std::fs::create_dir_all(base.join("a/b")).unwrap();
        symlink("a/b", base.join("down")).unwrap();
        symlink(&base, base.join("a/b/top")).unwrap();
        symlink("loop", base.join("loop")).unwrap();
        let resolver = Resolver { base: &base, follows: true, process: None };
        let mut rng = fastrand::Rng::with_seed(1);
        let mut compared = 0;
        for _ in 0..2000 {
            let names = ["a", "b", "down", "top", ".", ".."];
            let path: PathBuf = (0..rng.usize(1..6)).map(|_| rng.choice(names).unwrap()).collect();
            if let Ok(real) = base.join(&path).canonicalize() {
                assert_eq!(resolver.resolve(&path).unwrap().end, real, "{path:?}");
                compared += 1;
            }
        }
        assert!(compared > 100);
        let via = resolver.resolve("down/../none".as_ref()).unwrap().via;
        assert_eq!(via, [base.join("down"), base.join("a/b")]);
        assert_eq!(resolver.resolve("loop".as_ref()), None);
        let link = Resolver { follows: false, ..resolver }.resolve("down".as_ref()).unwrap();
        assert_eq!(link.end, base.join("down"));
    }
}
