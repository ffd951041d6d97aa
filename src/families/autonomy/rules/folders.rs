//! Paths, compared by component. It goes by their text alone: the files are on the agent's machine.

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct AbsolutePath<'a>(Vec<&'a str>);

impl<'a> AbsolutePath<'a> {
    /// With `.` and `..` resolved. None if it is relative, or has a NUL, at which the system would cut it.
    pub fn parse(path: &'a str) -> Option<Self> {
        let mut components = Vec::new();
        for component in path.strip_prefix('/').filter(|path| !path.contains('\0'))?.split('/') {
            match component {
                "" | "." => {}
                ".." => drop(components.pop()),
                name => components.push(name),
            }
        }
        Some(Self(components))
    }

    /// The folders are sorted and none is inside another, so only the one just before it can hold it.
    fn is_in_any(&self, folders: &[Self]) -> bool {
        folders[..folders.partition_point(|folder| folder <= self)]
            .last()
            .is_some_and(|folder| self.0.starts_with(&folder.0))
    }
}

/// For each path, whether it is in one of the folders.
fn which_within<'a>(paths: &'a [String], folders: &'a [String]) -> impl Iterator<Item = bool> {
    let mut folders: Vec<_> = folders.iter().filter_map(|folder| AbsolutePath::parse(folder)).collect();
    folders.sort_unstable();
    folders.dedup_by(|inner, outer| inner.0.starts_with(&outer.0));
    paths.iter().map(move |path| AbsolutePath::parse(path).is_some_and(|path| path.is_in_any(&folders)))
}

pub fn all_within(paths: &[String], folders: &[String]) -> bool {
    which_within(paths, folders).all(|within| within)
}

/// The folders that both lists allow.
pub fn in_common(a: &[String], b: &[String]) -> Vec<String> {
    let inside = |these: &[String], those| -> Vec<String> {
        these
            .iter()
            .zip(which_within(these, those))
            .filter(|(_, within)| *within)
            .map(|(it, _)| it.clone())
            .collect()
    };
    let mut common = [inside(a, b), inside(b, a)].concat();
    common.sort_unstable();
    common.dedup();
    common
}
