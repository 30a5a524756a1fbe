//! Finds where a JSON value ends, in bytes that arrive in pieces. Checking it is left to decoders.

use memchr::memchr3;
use serde::{Deserialize, Serialize};

/// How far into a value a search has come.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Nesting {
    depth: u64,
    begun: bool,
    is_object: bool,
    in_string: bool,
    escaped: bool,
    after_colon: bool,
}

impl Nesting {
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
                b',' | b']' | b'{' | b'\r' | b'\n' if begun && self.depth == 0 => {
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
