//! Finds where a JSON value ends, in bytes that arrive in pieces. Checking it is left to decoders.

use memchr::{memchr2, memchr3};
use serde::{Deserialize, Serialize};

/// How far into a value a search has come.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Nesting {
    depth: u64,
    begun: bool,
    pub is_object: bool,
    in_string: bool,
    escaped: bool,
    after_colon: bool,
}

impl Nesting {
    /// Before a value that is known to be an object, or not.
    pub fn before(is_object: bool) -> Self {
        Self { is_object, ..Self::default() }
    }

    /// How many of `bytes`, which follow those of the last call, belong to the value if it ends.
    pub fn end_in(&mut self, bytes: &[u8]) -> Option<usize> {
        let mut at = 0;
        loop {
            if self.in_string && !self.escaped {
                at += memchr3(b'"', b'\\', b'\n', &bytes[at..])?;
            }
            let byte = *bytes.get(at)?;
            at += 1;
            if self.in_string {
                // No string spans lines, so one that is not closed ends with its line.
                self.in_string = byte != b'\n' && (self.escaped || byte != b'"');
                self.escaped = self.in_string && !self.escaped && byte == b'\\';
                if !self.in_string && self.depth == 0 {
                    return Some(at);
                }
                continue;
            }
            let begun = std::mem::replace(&mut self.begun, true);
            match byte {
                b',' | b']' | b'}' | b'{' | b'\r' | b'\n' if begun && self.depth == 0 => {
                    return Some(at - 1);
                }
                b' ' | b'\t' | b'\r' | b'\n' => continue,
                // Not a member's value: this object was cut short, and the next one starts.
                b'{' if self.depth == 1 && self.is_object && !self.after_colon => {
                    return Some(at - 1);
                }
                b'{' | b'[' => {
                    self.is_object |= !begun && byte == b'{';
                    self.depth += 1;
                }
                b'}' | b']' if self.depth <= 1 => return Some(at),
                b'}' | b']' => self.depth -= 1,
                b'"' => self.in_string = true,
                _ => {}
            }
            self.after_colon = byte == b':';
        }
    }
}

/// What may stand between two values on a line: blanks, and the bytes of a byte-order mark.
const GAP: &[u8] = b" \t\xEF\xBB\xBF";

/// The LF after the object that starts `input`, if plainly no second object comes before it.
#[inline(always)]
pub(super) fn lone_object_end(input: &[u8]) -> Option<usize> {
    let mut at = input.starts_with(b"{").then_some(0)?;
    loop {
        at += 1 + memchr2(b'\n', b'{', &input[at + 1..])?;
        if input[at] == b'\n' {
            return Some(at);
        }
        if input[..at].iter().rfind(|byte| !GAP.contains(byte)) == Some(&b'}') {
            return None;
        }
    }
}

/// Searches a line for an object, an array or a string that another of its kind follows. Any other
/// line stays whole, so that no part of a damaged record is taken for a record.
#[derive(Debug, Default)]
pub(super) struct Joined {
    searched: usize,
    opener: Option<u8>,
    nesting: Nesting,
    end: Option<usize>,
    is_over: bool,
}

impl Joined {
    /// Where the first value ends and the second starts. `input` grows from call to call.
    pub fn find(&mut self, input: &[u8]) -> Option<(usize, usize)> {
        while !self.is_over {
            let rest = &input[self.searched..];
            match (*rest.first()?, self.opener, self.end) {
                (_, Some(opener), None) => {
                    // In pieces, since neither the value nor the line may end for a long way.
                    let piece = &rest[..rest.len().min(256)];
                    let ending = memchr2(b'\r', b'\n', piece);
                    let end = self.nesting.end_in(&piece[..ending.unwrap_or(piece.len())]);
                    self.searched += end.unwrap_or(piece.len());
                    self.end = end.map(|_| self.searched);
                    self.is_over = self.end.map_or(ending.is_some(), |end| {
                        !matches!(&[opener, input[end - 1]], b"{}" | b"[]" | b"\"\"")
                    });
                }
                (byte, ..) if GAP.contains(&byte) => self.searched += 1,
                (byte @ (b'{' | b'[' | b'"'), None, _) => self.opener = Some(byte),
                (byte, Some(opener), Some(end)) if byte == opener => {
                    return Some((end, self.searched));
                }
                _ => self.is_over = true,
            }
        }
        None
    }
}
