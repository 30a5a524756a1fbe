//! What a checkpoint calls a file.

use std::ffi::OsString;

use serde::{Deserialize, Serialize};

use super::identity::Identity;
use super::log::LogId;

/// Identifies a file from one run to the next.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct FileId(pub(super) Id);

/// Paths are not `PathBuf`s, which serde refuses unless they are UTF-8. The boxes keep it small
/// for a source of thousands of named files.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(super) enum Id {
    /// `repeat` is how often the same path was given before. It is above zero only in a checkpoint
    /// of a job that read the file that often.
    Named {
        path: OsString,
        repeat: u32,
    },
    Pipe {
        path: OsString,
    },
    /// A log of a checkpoint that knows its files by inode. Its bookmark has its contents.
    Followed {
        directory: OsString,
        identity: Box<Identity>,
    },
    Log(Box<LogId>),
}

impl FileId {
    pub(super) fn is_followed(&self) -> bool {
        matches!(self.0, Id::Followed { .. } | Id::Log(_))
    }
}
