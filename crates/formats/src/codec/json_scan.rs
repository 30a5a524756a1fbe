//! Checks a JSON object and finds its members without building any value.
//!
//! serde_json would cost `sessionize` 54% more instructions on the records of
//! `benches/compare-files`: 4,500 for each record against 1,430 here, in a total of 5,670. That is
//! by cachegrind in a release build, with `RawValue` for the wanted members and `IgnoredAny` for
//! the others. `NaN` and `Infinity` pass as numbers, because Python writes them.

use memchr::memchr;

use super::json_names::KnownNames;
use crate::error::{DecodeError, excerpt, utf8};
use crate::field::Value;
use crate::words::{below, equal, not_digit, run_before};

const DEEPEST: usize = 128;

/// A value as written, and whether it is a string with escapes.
#[derive(Clone, Copy)]
pub(super) struct Token<'a> {
    text: &'a [u8],
    escaped: bool,
}

impl<'a> Token<'a> {
    pub const MISSING: Self = Self { text: b"", escaped: false };

    #[inline]
    pub fn is_missing(self) -> bool {
        self.text.is_empty()
    }

    #[inline]
    pub fn value(self, scratch: &'a mut Vec<u8>) -> Value<'a> {
        match self.text {
            [] => Value::Missing,
            [b'"', text @ .., _] if self.escaped => Value::Text(unescape(text, scratch)),
            [b'"', text @ .., _] => Value::Text(text),
            [b'n', ..] => Value::Null,
            [b'[' | b'{', ..] => Value::Nested(self.text),
            _ => Value::literal(self.text, scratch),
        }
    }
}

/// Calls `found` with each wanted member of the object that `line` must be: with the number that
/// `field_of` gives for its name, and its value. `known` holds the earlier answers of `field_of`.
#[inline]
pub(super) fn members<'a>(
    line: &'a [u8],
    known: &mut KnownNames,
    mut field_of: impl FnMut(Token<'a>) -> Option<usize>,
    mut found: impl FnMut(usize, Token<'a>),
) -> Result<(), DecodeError> {
    if !line.is_ascii() {
        utf8(line)?;
    }
    let mut scanner = Scanner { line, at: 0 };
    let scanned = scanner.whole_object(known, &mut field_of, &mut found);
    scanned.map_err(|expected| refusal(line, scanner.at, expected))
}

#[cold]
fn refusal(line: &[u8], at: usize, expected: &str) -> DecodeError {
    let found = match &line[at..] {
        [] => "the end of the line".to_owned(),
        rest => excerpt(rest),
    };
    let byte = at + 1;
    DecodeError::new(format!(
        "not a JSON object: expected {expected} at byte {byte}, found {found}"
    ))
}

/// The value that a `path` such as `meta.dt` leads to in an object that has been checked. At each
/// level, a member with the whole of the remaining path as its name wins.
pub(super) fn member_at<'a>(object: &'a [u8], path: &[u8], scratch: &mut Vec<u8>) -> Token<'a> {
    let (mut whole, mut nested) = (Token::MISSING, Token::MISSING);
    // A value that is not an object has no members, which is all that an error can mean here.
    let _ = Scanner { line: object, at: 0 }.object(1, &mut |name: Token<'a>, value: Token<'a>| {
        let Value::Text(name) = name.value(scratch) else { return };
        match path.strip_prefix(name) {
            Some([]) => whole = value,
            Some([b'.', rest @ ..]) => {
                let found = member_at(value.text, rest, scratch);
                nested = if found.is_missing() { nested } else { found };
            }
            _ => {}
        }
    });
    if whole.is_missing() { nested } else { whole }
}

/// The error is what was expected.
type Scan<T> = Result<T, &'static str>;

struct Scanner<'a> {
    line: &'a [u8],
    at: usize,
}

impl<'a> Scanner<'a> {
    #[inline(always)]
    fn whole_object(
        &mut self,
        known: &mut KnownNames,
        field_of: &mut impl FnMut(Token<'a>) -> Option<usize>,
        found: &mut impl FnMut(usize, Token<'a>),
    ) -> Scan<()> {
        let mut place = 0;
        loop {
            let rest;
            (place, rest) = pass_usual_members(known, place, &self.line[self.at..], found);
            let start = self.line.len() - rest.len();
            self.at = start;
            let field = if let Some((length, field)) = known.recall(place, rest) {
                self.at += length;
                field
            } else {
                let Some(name) = self.next_name(place == 0)? else { break };
                let field = field_of(name);
                self.skip_space();
                known.learn(place, &self.line[start..self.at], field);
                field
            };
            let value = self.value(1)?;
            if let Some(field) = field {
                found(field, value);
            }
            place += 1;
        }
        self.skip_space();
        if self.at == self.line.len() { Ok(()) } else { Err("the end of the line") }
    }

    #[inline]
    fn object(&mut self, depth: usize, found: &mut impl FnMut(Token<'a>, Token<'a>)) -> Scan<()> {
        let mut is_first = true;
        while let Some(name) = self.next_name(std::mem::take(&mut is_first))? {
            found(name, self.value(depth)?);
        }
        Ok(())
    }

    /// Passes all up to the colon of an object's next member, or else the object's end.
    #[inline(always)]
    fn next_name(&mut self, is_first: bool) -> Scan<Option<Token<'a>>> {
        if is_first {
            self.expect(b'{', "{")?;
            if self.token(b'}') {
                return Ok(None);
            }
        } else if !self.token(b',') {
            return self.expect(b'}', "a comma or }").map(|()| None);
        }
        self.expect(b'"', "a name in double quotes")?;
        let name = self.rest_of_string()?;
        self.expect(b':', "a colon").map(|()| Some(name))
    }

    #[inline(always)]
    fn value(&mut self, depth: usize) -> Scan<Token<'a>> {
        self.skip_space();
        let start = self.at;
        match &self.line[start..] {
            [b'"', ..] => {
                self.at += 1;
                return self.rest_of_string();
            }
            [b'0'..=b'9', ..] | [b'-', b'0'..=b'9', ..] => self.number()?,
            [b'{' | b'[', ..] => {
                // On a copy, so that this scanner can stay in registers.
                let mut inner = Scanner { ..*self };
                let scanned = inner.nested(depth + 1);
                self.at = inner.at;
                scanned?;
            }
            rest => {
                let words = ["NaN", "Infinity", "-Infinity"];
                self.at += match rest {
                    [b'n', b'u', b'l', b'l', ..] | [b't', b'r', b'u', b'e', ..] => 4,
                    [b'f', b'a', b'l', b's', b'e', ..] => 5,
                    _ => words
                        .iter()
                        .find(|word| rest.starts_with(word.as_bytes()))
                        .ok_or("a value")?
                        .len(),
                };
            }
        }
        Ok(Token { text: &self.line[start..self.at], escaped: false })
    }

    fn nested(&mut self, depth: usize) -> Scan<()> {
        if depth > DEEPEST {
            return Err("no more than 128 levels of nesting");
        }
        if self.line[self.at] == b'{' {
            return self.object(depth, &mut |_, _| {});
        }
        self.at += 1;
        if self.token(b']') {
            return Ok(());
        }
        loop {
            self.value(depth)?;
            if !self.token(b',') {
                return self.expect(b']', "a comma or ]");
            }
        }
    }

    #[inline(always)]
    fn rest_of_string(&mut self) -> Scan<Token<'a>> {
        let (start, mut escaped) = (self.at - 1, false);
        loop {
            self.at += plain_run(&self.line[self.at..]);
            if self.byte(b'"') {
                return Ok(Token { text: &self.line[start..self.at], escaped });
            }
            escaped = true;
            self.at += match &self.line[self.at..] {
                [b'\\', b'"' | b'\\' | b'/' | b'b' | b'f' | b'n' | b'r' | b't', ..] => 2,
                rest if code_unit(rest).is_some() => 6,
                [b'\\', ..] => return Err("an escape such as \\n or \\u00e9"),
                _ => return Err("a closing quote"),
            };
        }
    }

    #[inline(always)]
    fn number(&mut self) -> Scan<()> {
        self.byte(b'-');
        if !self.byte(b'0') {
            self.digits()?;
        }
        if !matches!(self.line.get(self.at), Some(b'.' | b'e' | b'E')) {
            return Ok(());
        }
        if self.byte(b'.') {
            self.digits()?;
        }
        if self.byte(b'e') || self.byte(b'E') {
            let _ = self.byte(b'+') || self.byte(b'-');
            self.digits()?;
        }
        Ok(())
    }

    #[inline(always)]
    fn digits(&mut self) -> Scan<()> {
        let count = run_before(&self.line[self.at..], not_digit);
        self.at += count;
        if count > 0 { Ok(()) } else { Err("a digit") }
    }

    #[inline(always)]
    fn expect(&mut self, byte: u8, expected: &'static str) -> Scan<()> {
        if self.token(byte) { Ok(()) } else { Err(expected) }
    }

    /// Passes white space, and then `byte` if it is next.
    #[inline(always)]
    fn token(&mut self, byte: u8) -> bool {
        self.byte(byte) || {
            self.skip_space();
            self.byte(byte)
        }
    }

    #[inline(always)]
    fn byte(&mut self, byte: u8) -> bool {
        let found = self.line.get(self.at) == Some(&byte);
        self.at += usize::from(found);
        found
    }

    #[inline(always)]
    fn skip_space(&mut self) {
        while matches!(self.line.get(self.at), Some(b' ' | b'\t' | b'\r' | b'\n')) {
            self.at += 1;
        }
    }
}

/// Passes the members from `place` on that are named as before and have plain values. Returns the
/// place and the text after them. Apart from the scanner, its loop keeps all in registers.
#[inline(never)]
fn pass_usual_members<'a>(
    known: &KnownNames,
    mut place: usize,
    mut rest: &'a [u8],
    found: &mut impl FnMut(usize, Token<'a>),
) -> (usize, &'a [u8]) {
    while let Some((length, field)) = known.recall(place, rest)
        && let Some(value) = rest.get(length..)
        && let Some(after) = after_plain_value(value)
    {
        if let Some(field) = field {
            found(field, Token { text: &value[..value.len() - after.len()], escaped: false });
        }
        (place, rest) = (place + 1, after);
    }
    (place, rest)
}

/// Passes a string without escapes, a number above 0 without an exponent, or a word.
#[inline(always)]
fn after_plain_value(text: &[u8]) -> Option<&[u8]> {
    match text {
        [b'"', inside @ ..] => inside.get(plain_run(inside)..)?.strip_prefix(b"\""),
        [b'1'..=b'9', ..] => {
            let mut rest = text.get(run_before(text, not_digit)..)?;
            if let [b'.', b'0'..=b'9', more @ ..] = rest {
                rest = more.get(run_before(more, not_digit)..)?;
            }
            matches!(rest, [b',' | b'}', ..]).then_some(rest)
        }
        [b'n', b'u', b'l', b'l', rest @ ..]
        | [b't', b'r', b'u', b'e', rest @ ..]
        | [b'f', b'a', b'l', b's', b'e', rest @ ..] => Some(rest),
        _ => None,
    }
}

/// How many bytes come before the first quote, backslash or control character.
#[inline(always)]
fn plain_run(text: &[u8]) -> usize {
    run_before(text, |word| equal(word, b'"') | equal(word, b'\\') | below(word, 0x20))
}

/// The value of the `\uXXXX` that `text` starts with.
fn code_unit(text: &[u8]) -> Option<u16> {
    let digits = text.strip_prefix(b"\\u")?.get(..4)?;
    digits.iter().try_fold(0, |unit, &d| Some(unit << 4 | char::from(d).to_digit(16)? as u16))
}

/// Unescapes a checked string. Half a surrogate pair becomes a byte that is not UTF-8, so that it
/// fails only if the field is read.
fn unescape<'a>(mut text: &[u8], out: &'a mut Vec<u8>) -> &'a [u8] {
    out.clear();
    while let Some(at) = memchr(b'\\', text) {
        out.extend_from_slice(&text[..at]);
        text = &text[at..];
        let Some(unit) = code_unit(text) else {
            out.push(match text[1] {
                b'b' => 0x08,
                b'f' => 0x0C,
                b'n' => b'\n',
                b'r' => b'\r',
                b't' => b'\t',
                itself => itself,
            });
            text = &text[2..];
            continue;
        };
        let units = std::iter::once(unit).chain(code_unit(&text[6..]));
        if let Some(Ok(character)) = char::decode_utf16(units).next() {
            out.extend_from_slice(character.encode_utf8(&mut [0; 4]).as_bytes());
            text = &text[6 * character.len_utf16()..];
        } else {
            out.push(0xED);
            text = &text[6..];
        }
    }
    out.extend_from_slice(text);
    out
}

#[cfg(test)]
mod tests {
    use serde::de::IgnoredAny;
    use serde_json::{Map, Value as Json};

    use super::*;

    /// Every member as its name and value, or the error.
    fn pairs<'a>(line: &'a [u8]) -> Result<Vec<(Token<'a>, Token<'a>)>, DecodeError> {
        let (mut names, mut values) = (Vec::new(), Vec::new());
        let field_of = |name| {
            names.push(name);
            Some(0)
        };
        members(line, &mut KnownNames::default(), field_of, |_, value| values.push(value))?;
        Ok(names.into_iter().zip(values).collect())
    }

    /// Every member as the length of its name and its value, or the error.
    fn recalled(line: &[u8], known: &mut KnownNames) -> Result<Vec<(usize, Vec<u8>)>, DecodeError> {
        let mut all = Vec::new();
        let found = |field, value: Token<'_>| all.push((field, value.text.to_vec()));
        members(line, known, |name| Some(name.text.len()), found).map(|()| all)
    }

    fn rebuilt(line: &[u8]) -> Option<Map<String, Json>> {
        let json = |token: Token<'_>| match token.value(&mut Vec::new()) {
            Value::Text(text) => Some(Json::from(str::from_utf8(text).ok()?)),
            Value::Literal(_) | Value::Nested(_) => serde_json::from_slice(token.text).ok(),
            Value::Null => Some(Json::Null),
            Value::Missing => None,
        };
        let pairs = pairs(line).ok()?.into_iter().map(|(name, value)| (json(name), json(value)));
        pairs.map(|(name, value)| Some((name?.as_str()?.to_owned(), value?))).collect()
    }

    #[test]
    fn agrees_with_serde_json_on_damaged_objects() {
        let whole = r#"{"a\u0062": "é\n\"\\\/\ud83d\ude00 plain text", "n":-10.5e+3,"z":0,
            "o":{"x":[1,[],{},null]},"t":true ,"f":false,"":"\b\f\r\t","z":null,
            "i":12,"s":"plain","d":3.25}"#;
        let spare = b"{}[]\",:\\ \t\x01\xFFu0d9-+.e";
        let (mut rng, mut accepted) = (fastrand::Rng::with_seed(4), 0);
        let mut known = KnownNames::default();
        for _ in 0..10_000 {
            let mut line = whole.as_bytes().to_vec();
            for _ in 0..rng.usize(..3) {
                let (at, byte) = (rng.usize(..line.len()), spare[rng.usize(..spare.len())]);
                match rng.usize(..7) {
                    0 | 1 => line[at] = byte,
                    2 | 3 => line.insert(at, byte),
                    4 | 5 if at > 0 => drop(line.remove(at)),
                    _ => line.truncate(at + 1),
                }
            }
            let shown = String::from_utf8_lossy(&line);
            let valid = str::from_utf8(&line).is_ok_and(|text| {
                text.trim_start().starts_with('{')
                    && serde_json::from_str::<IgnoredAny>(text).is_ok()
            });
            assert_eq!(pairs(&line).is_ok(), valid, "{shown}");
            let afresh = recalled(&line, &mut KnownNames::default());
            assert_eq!(recalled(&line, &mut known), afresh, "{shown}");
            assert_eq!(rebuilt(&line), serde_json::from_slice(&line).ok(), "{shown}");
            accepted += usize::from(valid);
        }
        assert!((3_000..9_000).contains(&accepted), "{accepted}");
    }

    #[test]
    fn deep_nesting_is_refused_without_filling_the_stack() {
        let line = format!("{{\"a\":{}", "[{\"a\":".repeat(500_000));
        let error = pairs(line.as_bytes()).err().unwrap().to_string();
        assert!(error.contains("128 levels"), "{error}");
    }
}
