//! Splits a line of a web server's log, in the common or combined format.

use highwater_time::BoxError;
use memchr::{memchr, memchr2};

use crate::error::DecodeError;

/// In the order in which they stand in a line.
const NAMES: [&str; 12] = [
    "client", "ident", "user", "time", "request", "method", "path", "protocol", "status", "bytes",
    "referrer", "agent",
];
const TIME: usize = 3;

/// The parts of a line, by [`column`]. Those that a line lacks, or has only in part, are `None`.
pub(super) type Parts<'a> = [Option<&'a [u8]>; NAMES.len()];

pub(super) fn column(name: &str) -> Result<usize, BoxError> {
    NAMES.iter().position(|known| *known == name).ok_or_else(|| {
        format!(
            "no field {name:?}: an access log has {}; for CSV or JSON, set the option `format`",
            NAMES.join(", ")
        )
        .into()
    })
}

/// Whether `line` is a log line with something like a time, and not just text with brackets.
pub(super) fn is_plainly_one(line: &[u8]) -> bool {
    let mut parts = Parts::default();
    up_to_time(line, &mut parts);
    let is_address = |client: &[u8]| !client.iter().any(|byte| b",;|\"".contains(byte));
    parts[0].is_some_and(is_address)
        && matches!(parts[TIME], Some(time @ [b'0'..=b'9', ..]) if time.contains(&b':'))
}

/// Splits `line` at least as far as the column `last`.
pub(super) fn split(line: &[u8], last: usize) -> Result<Parts<'_>, DecodeError> {
    let mut parts = Parts::default();
    let rest = up_to_time(line, &mut parts).ok_or_else(|| {
        DecodeError::new(
            "expected an access log line, as in `192.0.2.1 - - [09/Mar/2024:17:30:00 +0000] ...`; \
             for CSV or JSON, set the option `format`",
        )
    })?;
    if last > TIME {
        after_time(rest, &mut parts);
    }
    Ok(parts)
}

fn up_to_time<'a>(line: &'a [u8], parts: &mut Parts<'a>) -> Option<&'a [u8]> {
    let [client, ident, user, time, ..] = parts;
    let (address, rest) = split_at(b' ', line)?;
    if address.is_empty() || address.iter().any(u8::is_ascii_whitespace) {
        return None;
    }
    let (names, rest) = split_at(b'[', rest)?;
    let (bracketed, rest) = split_at(b']', rest)?;
    (*client, *time) = (Some(address), Some(bracketed));
    (*ident, *user) = split_at(b' ', names.trim_ascii()).unzip();
    Some(rest)
}

fn after_time<'a>(mut rest: &'a [u8], parts: &mut Parts<'a>) -> Option<()> {
    let [.., request, method, path, protocol, status, bytes, referrer, agent] = parts;
    *request = quoted(&mut rest);
    if let Some((verb, target)) = split_at(b' ', (*request)?) {
        *method = Some(verb);
        (*path, *protocol) = match memchr::memrchr(b' ', target) {
            Some(at) if target[at + 1..].starts_with(b"HTTP/") => {
                (Some(&target[..at]), Some(&target[at + 1..]))
            }
            _ => (Some(target), None),
        };
    }
    *status = Some(word(&mut rest)?);
    *bytes = Some(word(&mut rest).map(|size| if size == b"-" { b"0" } else { size })?);
    *referrer = Some(quoted(&mut rest)?);
    *agent = quoted(&mut rest);
    Some(())
}

fn split_at(byte: u8, text: &[u8]) -> Option<(&[u8], &[u8])> {
    memchr(byte, text).map(|at| (&text[..at], &text[at + 1..]))
}

fn word<'a>(rest: &mut &'a [u8]) -> Option<&'a [u8]> {
    let text = rest.trim_ascii_start();
    let (word, after) = split_at(b' ', text).unwrap_or((text, b""));
    *rest = after;
    (!word.is_empty()).then_some(word)
}

fn quoted<'a>(rest: &mut &'a [u8]) -> Option<&'a [u8]> {
    let text = rest.trim_ascii_start().strip_prefix(b"\"")?;
    let mut at = 0;
    loop {
        at += memchr2(b'"', b'\\', text.get(at..)?)?;
        if text[at] == b'"' {
            *rest = &text[at + 1..];
            return Some(&text[..at]);
        }
        at += 2;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const LINE: &str = r#"192.0.2.1 - a b [09/Mar/2024:17:30:00 +0000] "GET /x y HTTP/1.1" 304 - "-" "A \"B\" \\""#;

    fn shown(line: &str) -> Option<String> {
        let parts = split(line.as_bytes(), NAMES.len() - 1).ok()?;
        Some(parts.map(|part| str::from_utf8(part.unwrap_or(b"?")).unwrap()).join("|"))
    }

    #[test]
    fn a_combined_line_has_every_field() {
        let expected = r#"192.0.2.1|-|a b|09/Mar/2024:17:30:00 +0000|GET /x y HTTP/1.1|GET|/x y|HTTP/1.1|304|0|-|A \"B\" \\"#;
        assert_eq!(shown(LINE).unwrap(), expected);
    }

    #[test]
    fn a_line_that_is_cut_short_keeps_its_earlier_fields() {
        for end in 0..LINE.len() {
            let parts = shown(&LINE[..end]);
            assert_eq!(parts.is_some(), end > LINE.find(']').unwrap(), "{end}");
            assert!(parts.is_none_or(|all| all.starts_with("192.0.2.1|") && all.ends_with("|?")));
        }
    }
}
