//! Reopens the file of an earlier run, to write on after its last whole row.

use std::fs::{File, OpenOptions};
use std::io::{self, Read, Seek, SeekFrom};
use std::path::Path;

const BLOCK_BYTES: u64 = 64 * 1024;

/// What ends a row.
#[derive(Clone, Copy)]
pub(crate) enum RowEnd {
    AnyLineBreak,
    UnquotedLineBreak,
}

/// A row that a crash tore is cut off. It came after the checkpoint, so it will come again.
pub(crate) fn reopen(path: &Path, row_end: RowEnd) -> io::Result<File> {
    if path.is_file() {
        let mut file = OpenOptions::new().read(true).write(true).open(path)?;
        let length = file.metadata()?.len();
        let whole = match row_end {
            RowEnd::AnyLineBreak => after_last_line(&mut file, length)?,
            RowEnd::UnquotedLineBreak => after_last_unquoted_line(&mut file)?,
        };
        if whole < length {
            file.set_len(whole)?;
        }
    }
    OpenOptions::new().append(true).create(true).open(path)
}

fn after_last_line(file: &mut File, mut end: u64) -> io::Result<u64> {
    while end > 0 {
        let start = file.seek(SeekFrom::Start(end.saturating_sub(BLOCK_BYTES)))?;
        let mut block = vec![0; (end - start) as usize];
        file.read_exact(&mut block)?;
        if let Some(at) = block.iter().rposition(|&byte| byte == b'\n') {
            return Ok(start + at as u64 + 1);
        }
        end = start;
    }
    Ok(0)
}

/// Only reading from the start tells whether a line break is inside quotes.
fn after_last_unquoted_line(file: &mut File) -> io::Result<u64> {
    let (mut block, mut offset, mut whole, mut is_quoted) = (Vec::new(), 0, 0, false);
    while file.take(BLOCK_BYTES).read_to_end(&mut block)? > 0 {
        for byte in block.drain(..) {
            offset += 1;
            is_quoted ^= byte == b'"';
            if byte == b'\n' && !is_quoted {
                whole = offset;
            }
        }
    }
    Ok(whole)
}
