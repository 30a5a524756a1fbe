//! Refuses a file that would be misread as text, going by its first bytes.

/// How much of a file's start is looked at.
pub(super) const HEAD_BYTES: usize = 1024;

const ARCHIVE: &str = "unpack it first";
const TABLE: &str = "export it as CSV or JSON Lines";
const TEXT: &str = "convert it to UTF-8 text";

/// How a file starts, what it is then, and what to do.
const SIGNATURES: &[(&[u8], &str, &str)] = &[
    (b"PK\x03\x04", "a zip archive or an xlsx workbook", "unpack it first, or export it as CSV"),
    (b"PK\x05\x06", "a zip archive", ARCHIVE),
    (b"7z\xBC\xAF\x27\x1C", "a 7z archive", ARCHIVE),
    (b"Rar!\x1A\x07", "a RAR archive", ARCHIVE),
    (b"\xFD7zXZ", "compressed with xz", ARCHIVE),
    (b"\x5D\0\0", "compressed with lzma", ARCHIVE),
    (b"LZIP\x01", "compressed with lzip", ARCHIVE),
    (b"\x04\x22\x4D\x18", "compressed with lz4", ARCHIVE),
    (b"\xFF\x06\0\0sNaPpY", "compressed with Snappy", ARCHIVE),
    (b"\x1F\x9D", "compressed with compress (.Z)", ARCHIVE),
    (b"\x1F\x8B", "compressed twice, first with gzip", ARCHIVE),
    (b"\x28\xB5\x2F\xFD", "compressed twice, first with zstd", ARCHIVE),
    (b"PAR1\x15", "Parquet", TABLE),
    (b"Obj\x01", "Avro", TABLE),
    (b"ARROW1\0", "Arrow", TABLE),
    (b"SQLite format 3\0", "an SQLite database", TABLE),
    (b"\xD0\xCF\x11\xE0", "an xls workbook or another Office file", TABLE),
    (b"%PDF-", "a PDF", TEXT),
    (b"\xFF\xFE\0\0", "UTF-32", TEXT),
    (b"\0\0\xFE\xFF", "UTF-32", TEXT),
];

/// Whether further bytes could make a signature of `head`.
pub(super) fn is_incomplete(head: &[u8]) -> bool {
    SIGNATURES.iter().any(|(start, ..)| start.len() > head.len() && start.starts_with(head))
}

pub(super) fn check_is_text(head: &[u8]) -> Result<(), String> {
    let at =
        |offset: usize, bytes: &[u8]| head.get(offset..).is_some_and(|it| it.starts_with(bytes));
    let (what, cure) = match head {
        // First, as a tar archive starts with the name of its first file.
        _ if at(257, b"ustar\0") || at(257, b"ustar  \0") => ("a tar archive", ARCHIVE),
        _ if at(0, b"BZh") && (at(4, b"1AY&SY") || at(4, b"\x17rE8P")) => {
            ("compressed with bzip2", ARCHIVE)
        }
        _ if at(0, b"ORC") && head.contains(&0) => ("ORC", TABLE),
        [1..=127, 0, 0, 0, 1..=127, 0, 0, 0, ..] | [0, 0, 0, 1..=127, 0, 0, 0, 1..=127, ..] => {
            ("UTF-32", TEXT)
        }
        _ => match SIGNATURES.iter().find(|(start, ..)| head.starts_with(start)) {
            Some(&(_, what, cure)) => (what, cure),
            None => return Ok(()),
        },
    };
    Err(format!("the file is {what}; {cure}"))
}

/// UTF-16 often passes for UTF-8, but has a zero byte beside each line break, digit and comma.
pub(super) fn check_is_not_utf16(head: &[u8]) -> Result<(), String> {
    let units = head[..head.len().min(HEAD_BYTES)].as_chunks::<2>().0;
    let little = units.iter().filter(|unit| matches!(unit, [1..=255, 0])).count();
    let big = units.iter().filter(|unit| matches!(unit, [0, 1..=255])).count();
    let lines = units.as_flattened().iter().filter(|&&byte| byte == b'\n').count();
    if little.max(big) < lines.max(2) {
        return Ok(());
    }
    let label = if little > big { "utf-16le" } else { "utf-16be" };
    Err(format!(
        "the file has zero bytes as UTF-16 does, and no byte-order mark; name its encoding with \
         the `encoding` option, such as {label:?}, or \"utf-8\" if the zeros belong there"
    ))
}
