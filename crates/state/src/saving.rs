//! Writes an entry of state so that it can be read back, and reads one without loss.

use highwater_time::BoxError;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::codec;

#[derive(Default)]
pub struct StateWriter {
    pub bytes: Vec<u8>,
    layouts: codec::Layouts,
}

impl StateWriter {
    /// Writes an entry that a restore will read as `Stored`. It may be a borrowed form of that, with
    /// the same serde names.
    #[inline]
    pub fn put<Stored: Serialize + DeserializeOwned>(
        &mut self,
        entry: &impl Serialize,
    ) -> Result<(), BoxError> {
        let start = self.bytes.len();
        let written = self.layouts.encode(entry, &mut self.bytes);
        // A value that cannot be read back must fail now, and not at the restore.
        if written.map_err(|cause| unusable::<Stored>("saved", &cause))? {
            self.read_back::<Stored>(start, entry)
                .map_err(|cause| unusable::<Stored>("read back from a checkpoint", &cause))?;
        }
        Ok(())
    }

    #[cold]
    fn read_back<Stored: Serialize + DeserializeOwned>(
        &mut self,
        start: usize,
        entry: &impl Serialize,
    ) -> Result<(), BoxError> {
        let (read, is_lenient) =
            codec::decode_noting_leniency::<Stored>(&mut &self.bytes[start..])?;
        self.layouts.heeds_details |= is_lenient;
        if is_lenient && codec::outline(&read)? != codec::outline(entry)? {
            return Err("it comes back changed, as when an earlier variant of an untagged enum \
                        fits too, or a field is written but not read"
                .into());
        }
        Ok(())
    }
}

#[cold]
fn unusable<Stored>(what: &str, cause: &BoxError) -> BoxError {
    let name = std::any::type_name::<Stored>();
    format!(
        "its state cannot be {what}: {cause}; change the type or its serde attributes (in {name})"
    )
    .into()
}

/// Reads the next entry of a checkpoint. It may lose no field but the `discarded`.
pub fn take<Stored: Serialize + DeserializeOwned>(
    bytes: &mut &[u8],
    discarded: &[String],
) -> Result<Stored, BoxError> {
    let all = *bytes;
    let (value, is_lenient) = codec::decode_noting_leniency(bytes).map_err(|cause| {
        format!(
            "the checkpoint's state no longer fits its type: {cause}; give new fields a serde \
             default, change the type back, or allow `Checkpoints::discard_state` for this id"
        )
    })?;
    if is_lenient
        && let Some(path) =
            codec::dropped_field(&all[..all.len() - bytes.len()], &value, discarded)?
        && let Some(name) = path.last()
        && !is_the_librarys::<Stored>()
    {
        let path = path.join(".");
        return Err(format!(
            "the checkpoint's state has the field `{path}`, which its type no longer reads; put the \
             field back, give its new name `#[serde(alias = {name:?})]`, or allow the loss with \
             `Checkpoints::discard_field({name:?})`"
        )
        .into());
    }
    Ok(value)
}

/// Whether no type of the program's is part of it, so that the program has no say in its fields.
fn is_the_librarys<Stored>() -> bool {
    let names = std::any::type_name::<Stored>().split(['<', '>', '(', ')', '[', ',', ' ']);
    let mut crates = names.filter_map(|name| Some(name.split_once("::")?.0));
    crates.all(|name| name.starts_with("highwater_") || ["core", "alloc", "std"].contains(&name))
}
