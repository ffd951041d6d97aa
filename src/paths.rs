//! Where a path really leads.

use std::path::{Component, Path, PathBuf};

/// As many as Linux follows.
const MOST_LINKS: usize = 40;

/// Follows links, even those to nothing yet, and takes `..` after them. What does not exist stays as it is written.
pub fn resolved(path: &Path) -> PathBuf {
    let (mut resolved, mut links_left) = (PathBuf::new(), MOST_LINKS);
    follow(&std::path::absolute(path).unwrap_or(path.into()), &mut resolved, &mut links_left);
    resolved
}

fn follow(path: &Path, resolved: &mut PathBuf, links_left: &mut usize) {
    for component in path.components() {
        match (component, resolved.join(component).read_link()) {
            (Component::CurDir, _) => {}
            (Component::ParentDir, _) => drop(resolved.pop()),
            (_, Ok(target)) if *links_left > 0 => {
                *links_left -= 1;
                follow(&target, resolved, links_left);
            }
            _ => resolved.push(component),
        }
    }
}
