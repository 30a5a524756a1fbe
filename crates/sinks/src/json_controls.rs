//! Escapes the control characters that JSON allows in a string, and that a terminal would obey.

/// In UTF-8, U+0080 to U+009F are this byte and then their own number.
const C1_LEAD: u8 = 0xC2;
const DEL: u8 = 0x7F;

/// Escapes DEL and the C1 controls in the JSON at `out[start..]`. They can only be in its strings.
#[inline]
pub(crate) fn escape_controls(out: &mut Vec<u8>, start: usize) {
    if let Some(first) = memchr::memchr2(DEL, C1_LEAD, &out[start..]) {
        escape_from(out, start + first);
    }
}

#[cold]
fn escape_from(out: &mut Vec<u8>, start: usize) {
    let tail = out.split_off(start);
    let mut rest = &tail[..];
    loop {
        rest = match rest {
            [code @ DEL, rest @ ..] | [C1_LEAD, code @ 0x80..=0x9F, rest @ ..] => {
                out.extend(format!("\\u{code:04x}").bytes());
                rest
            }
            [byte, rest @ ..] => {
                out.push(*byte);
                rest
            }
            [] => return,
        };
    }
}
