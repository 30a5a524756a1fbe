//! Reads a checkpoint's files as one.

use std::collections::BTreeSet;
use std::io::{self, ErrorKind};

use highwater_time::BoxError;

use super::format::{self, Unusable};
use super::names::{WHOLE, name_of, number_in_share};
use super::{Checkpoint, Directory, Part};
use crate::error::Located;

/// The kind of the part whose chunks are the names of a checkpoint's shares.
const SHARES: &str = "shares";

pub(super) fn listing(shares: &[String]) -> Part {
    let chunks = shares.iter().map(|name| name.clone().into_bytes()).collect();
    Part { kind: SHARES.into(), chunks, ..Part::default() }
}

/// Reads a checkpoint, with the state of all its shares.
pub(super) fn read(directory: &mut dyn Directory, number: u64) -> Result<Checkpoint, Unusable> {
    let mut read_file = |name: &str| {
        let (file, length) = directory.read(name).map_err(Unusable::Io)?;
        let checkpoint = format::read(file, length)?;
        if checkpoint.number != number {
            return Err(Unusable::Damaged("it holds a checkpoint of another number"));
        }
        Ok(checkpoint)
    };
    let mut whole = read_file(&name_of(number, WHOLE))?;
    let listing = whole.parts.pop_if(|part| part.kind == SHARES);
    for name in listing.into_iter().flat_map(|part| part.chunks) {
        let name = String::from_utf8(name).ok().filter(|it| number_in_share(it) == Some(number));
        let share = match read_file(&name.ok_or(Unusable::Damaged("it names a foreign file"))?) {
            Err(Unusable::Io(cause)) if cause.kind() == ErrorKind::NotFound => {
                Err(Unusable::Damaged("the file of one of its processes is missing"))
            }
            Err(Unusable::Damaged(_)) => {
                Err(Unusable::Damaged("the file of one of its processes has changed"))
            }
            other => other,
        }?;
        whole.totals += share.totals;
        share.parts.into_iter().for_each(|part| whole.add(part));
    }
    Ok(whole)
}

/// The names of the segments that a checkpoint lists.
pub(super) fn segments(
    directory: &mut dyn Directory,
    number: u64,
) -> Result<BTreeSet<String>, Unusable> {
    let (file, length) = directory.read(&name_of(number, WHOLE)).map_err(Unusable::Io)?;
    // Format 1 has none, and may be large.
    if format::version(file, length)? == 1 {
        return Ok(BTreeSet::new());
    }
    read(directory, number).map(|whole| segments_of(&whole))
}

pub(super) fn segments_of(checkpoint: &Checkpoint) -> BTreeSet<String> {
    checkpoint.manifests().flat_map(|it| it.files()).map(|(name, _)| name.to_owned()).collect()
}

pub(super) fn failure(place: String, cause: io::Error) -> BoxError {
    let advice = match cause.kind() {
        ErrorKind::StorageFull | ErrorKind::QuotaExceeded => {
            "; earlier checkpoints are whole, so free some space and start again"
        }
        _ => "; check the path, its permissions and the disk, and start again",
    };
    Box::new(Located { place, cause: cause.into(), advice })
}
