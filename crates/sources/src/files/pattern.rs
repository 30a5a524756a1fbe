//! Finds the paths that match a pattern. `glob::glob` would follow a loop of links round and round.

use std::collections::{HashSet, VecDeque};
use std::io::{self, ErrorKind};
use std::path::{Component, Path, PathBuf, is_separator};

use glob::Pattern;
use highwater_core::plumbing::FileKey;

use super::identity::{entries, naming};
use super::names::is_left_out;

pub(super) fn as_pattern(given: &Path) -> Option<&str> {
    given.to_str().filter(|text| text.contains(['*', '?', '[']))
}

/// A wildcard does not match the dot at the start of a file's name.
pub(super) fn is_hidden_from(pattern: &Path, path: &Path) -> bool {
    let has_dot =
        |path: &Path| path.file_name().is_some_and(|it| it.as_encoded_bytes().starts_with(b"."));
    has_dot(path) && !has_dot(pattern)
}

/// In order of name. Checkpoints know files by their paths, so these are spelt as `glob::glob` does.
pub(super) fn expand(pattern: &str) -> io::Result<Vec<PathBuf>> {
    let is_root = |part: &Component<'_>| matches!(part, Component::Prefix(_) | Component::RootDir);
    let root: PathBuf = Path::new(pattern).components().take_while(is_root).collect();
    let rest = pattern.get(root.as_os_str().len()..).unwrap_or_default();
    let mut paths = vec![root];
    for part in rest.split(is_separator) {
        let name = Pattern::new(part).map_err(|error| {
            let why = format!("there is no such file, and it is no valid pattern ({error})");
            io::Error::new(ErrorKind::InvalidInput, why)
        })?;
        let mut next = Vec::new();
        for path in paths.into_iter().filter(|path| Path::new(".").join(path).is_dir()) {
            match part {
                "**" => add_tree(path, &mut next)?,
                "" | "." if path.as_os_str().is_empty() => next.push(path),
                _ if as_pattern(part.as_ref()).is_none() => next.push(path.join(part)),
                _ => next.extend(children(&path)?.into_iter().filter(|child| {
                    name.matches(&child.file_name().unwrap_or_default().to_string_lossy())
                })),
            }
        }
        paths = next;
    }
    paths.sort();
    Ok(paths)
}

/// Adds `root` and the directories under it that a directory's reader would enter, each once.
fn add_tree(root: PathBuf, found: &mut Vec<PathBuf>) -> io::Result<()> {
    let (mut visited, mut waiting) = (HashSet::new(), VecDeque::from([root]));
    while let Some(directory) = waiting.pop_front() {
        if visited.insert(FileKey::of(&Path::new(".").join(&directory))) {
            let is_wanted =
                |path: &PathBuf| path.is_dir() && !path.file_name().is_some_and(is_left_out);
            waiting.extend(children(&directory)?.into_iter().filter(is_wanted));
            found.push(directory);
        }
    }
    Ok(())
}

fn children(directory: &Path) -> io::Result<Vec<PathBuf>> {
    entries(directory).map_err(|error| naming(directory, &error))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn files_are_spelt_as_glob_spells_them() {
        let absolute = concat!(env!("CARGO_MANIFEST_DIR"), "/src/*/m?d.rs");
        for pattern in [
            "*.toml",
            "./*.toml",
            "./src/./*.rs",
            "src//**/*.rs",
            "../sources/[st]*/*/*",
            "**/mod.rs",
            absolute,
        ] {
            let spelt = |paths: Vec<PathBuf>| -> Vec<_> {
                paths
                    .into_iter()
                    .filter(|path| path.is_file())
                    .map(PathBuf::into_os_string)
                    .collect()
            };
            let mut expected: Vec<_> = glob::glob(pattern).unwrap().flatten().collect();
            expected.sort();
            assert!(!expected.is_empty(), "{pattern}");
            assert_eq!(spelt(expand(pattern).unwrap()), spelt(expected), "{pattern}");
        }
    }
}
