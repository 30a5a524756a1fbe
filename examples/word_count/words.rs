//! Splits text into words.

use compact_str::CompactString;
use unicode_normalization::char::is_combining_mark;
use unicode_normalization::{IsNormalized, UnicodeNormalization, is_nfc_quick};

/// The words of `text`, one at a time, so that a long text is not held again as a list of them.
pub fn words(text: String) -> impl Iterator<Item = CompactString> {
    let is_normal = text.is_ascii() || is_nfc_quick(text.chars()) == IsNormalized::Yes;
    let (text, mut offset) = (if is_normal { text } else { text.nfc().collect() }, 0);
    std::iter::from_fn(move || {
        let start = offset + text[offset..].find(char::is_alphanumeric)?;
        let ends_word = |c: char| !c.is_alphanumeric() && (c.is_ascii() || !is_combining_mark(c));
        offset = text[start..].find(ends_word).map_or(text.len(), |length| start + length);
        // Only now, because lower-casing can change where a word ends.
        Some(CompactString::from_str_to_lowercase(&text[start..offset]))
    })
}
