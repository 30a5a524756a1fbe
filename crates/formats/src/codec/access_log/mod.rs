//! Splits the lines of a web server's log by the format that the server was given.

mod config;
#[cfg(test)]
mod tests;

use std::net::{IpAddr, SocketAddr};
use std::sync::LazyLock;

use highwater_time::BoxError;
use memchr::{memchr, memchr_iter, memchr2, memmem};

use crate::TimeOptions;
use crate::error::{DecodeError, excerpt};

/// The first columns of every format. Other fields follow them.
const NAMES: [&str; 12] = [
    "client", "ident", "user", "time", "request", "method", "path", "protocol", "status", "bytes",
    "referrer", "agent",
];
const CLIENT: usize = 0;
const IDENT: usize = 1;
const USER: usize = 2;
const TIME: usize = 3;
const REQUEST: usize = 4;
const STATUS: usize = 8;
const BYTES: usize = 9;

/// The format of an access log: an Apache `LogFormat` or an nginx `log_format`.
///
/// A line must match from its first byte through the status. The default reads the common and the
/// combined format. `docs/times-and-logs.md` lists the names of the fields.
///
/// ```
/// # use highwater_formats::LogFormat;
/// LogFormat::new(r#"LogFormat "%v:%p %h %l %u %t \"%r\" %>s %O" vhost"#)?;
/// LogFormat::new(r#"$remote_addr [$time_iso8601] "$request" $status $request_time"#)?;
/// # Ok::<(), highwater_formats::DecodeError>(())
/// ```
#[derive(Clone, Debug)]
pub struct LogFormat {
    prefix: Vec<u8>,
    steps: Vec<Step>,
    /// How many steps a line must match.
    required: usize,
    names: Vec<(String, usize)>,
    /// The strftime layout of the time, or `msec` or `usec`, where the format gives one.
    layout: Option<String>,
    is_default: bool,
}

/// A field, and the text that follows it.
#[derive(Clone, Debug)]
struct Step {
    extent: Extent,
    column: usize,
    until: Vec<u8>,
}

/// Where a field ends.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Extent {
    /// At a quote that is not escaped.
    Quoted,
    /// At a space, other than in a list.
    Word,
    /// At the text that follows it, once it has so many words.
    Words(usize),
    /// Wherever the rest of the line then matches: a visitor can put anything in it.
    Any,
}

type Parts<'a> = [Option<&'a [u8]>];

static DEFAULT: LazyLock<LogFormat> =
    LazyLock::new(|| LogFormat::new("combined").expect("the combined format is valid"));

impl Default for LogFormat {
    fn default() -> Self {
        DEFAULT.clone()
    }
}

/// Whether `line` is a log line with something like a time, and not just text with brackets.
pub(super) fn is_plainly_one(line: &[u8]) -> bool {
    matches!(DEFAULT.fields(line, &[TIME]), Ok([Some(time @ [b'0'..=b'9', ..])]) if time.contains(&b':'))
}

impl LogFormat {
    /// `times`, set to read the time as this format writes it, unless they have a format already.
    pub(crate) fn times(&self, times: TimeOptions) -> TimeOptions {
        match &self.layout {
            Some(layout) => times.or_layout(layout),
            None => times,
        }
    }

    pub(crate) fn column(&self, name: &str) -> Result<usize, BoxError> {
        let found = self.names.iter().find(|(known, _)| known == name);
        found.map(|&(_, column)| column).ok_or_else(|| {
            let mut names = self.names.clone();
            names.sort_by_key(|&(_, column)| column);
            names.dedup_by_key(|&mut (_, column)| column);
            let names: Vec<_> = names.into_iter().map(|(name, _)| name).collect();
            format!(
                "no field {name:?}: an access log has {}; for other fields, set the option \
                 `log_format`; for CSV or JSON, set the option `format`",
                names.join(", ")
            )
            .into()
        })
    }

    /// The fields in `columns`. Those that the line lacks, or has only in part, are `None`.
    #[inline]
    pub(crate) fn fields<'a, const N: usize>(
        &self,
        line: &'a [u8],
        columns: &[usize; N],
    ) -> Result<[Option<&'a [u8]>; N], DecodeError> {
        let last = columns.iter().copied().max().unwrap_or(0);
        let (mut few, mut many) = ([None; NAMES.len()], Vec::new());
        let parts = if last < few.len() {
            &mut few[..]
        } else {
            many.resize(last + 1, None);
            &mut many[..]
        };
        self.fill(line, last, parts)?;
        Ok(columns.map(|column| parts[column]))
    }

    fn fill<'a>(
        &self,
        line: &'a [u8],
        last: usize,
        parts: &mut Parts<'a>,
    ) -> Result<(), DecodeError> {
        let is_read = match self.is_default.then(|| usual_start(line, parts)).flatten() {
            Some(_) if last <= TIME => return Ok(()),
            Some(rest) => self.read(STATUS_STEP, rest, parts, &mut { TRIES }).is_some(),
            None => {
                (line.strip_prefix(&self.prefix[..]))
                    .is_some_and(|rest| self.read(0, rest, parts, &mut { TRIES }).is_some())
                    && !self.is_shifted(parts)
            }
        };
        if !is_read {
            return Err(self.refusal(line));
        }
        if let [Some(request), method, path, protocol, ..] = &mut parts[REQUEST..]
            && let Some(at) = memchr(b' ', request)
        {
            let target = &request[at + 1..];
            let end =
                memchr::memrchr(b' ', target).filter(|at| target[at + 1..].starts_with(b"HTTP/"));
            *method = method.or(Some(&request[..at]));
            *path = path.or(Some(&target[..end.unwrap_or(target.len())]));
            *protocol = protocol.or(end.map(|end| &target[end + 1..]));
        }
        parts[BYTES] = parts[BYTES].map(|size| if size == b"-" { b"0" } else { size });
        Ok(())
    }

    /// Matches the steps from `first` on, and tells whether they took the line to its end.
    fn read<'a>(
        &self,
        first: usize,
        mut rest: &'a [u8],
        parts: &mut Parts<'a>,
        tries: &mut u32,
    ) -> Option<bool> {
        for (index, step) in self.steps.iter().enumerate().skip(first) {
            let cut_off = (index >= self.required).then_some(false);
            if step.extent == Extent::Any {
                return self.read_any(index, rest, parts, tries).or(cut_off);
            }
            let Some(end) = step.end(rest).filter(|&end| step.allows(&rest[..end])) else {
                return cut_off;
            };
            if let Some(part) = parts.get_mut(step.column) {
                *part = Some(&rest[..end]);
            }
            let Some(after) = rest[end..].strip_prefix(&step.until[..]) else {
                return cut_off
                    .or((index + 1 == self.required && step.column == STATUS).then_some(false));
            };
            rest = after;
        }
        Some(rest.is_empty())
    }

    /// A line with two readings of its time has none, as one of them is forged. But a line that
    /// matches up to a last quote has its quotes escaped, so the first reading is the server's.
    fn read_any<'a>(
        &self,
        index: usize,
        rest: &'a [u8],
        parts: &mut Parts<'a>,
        tries: &mut u32,
    ) -> Option<bool> {
        let step = &self.steps[index];
        let mut ends = step.ends(rest);
        let mut next = |parts: &mut Parts<'a>, tries: &mut u32| loop {
            let end = ends.next()?;
            *tries = tries.checked_sub(1)?;
            if let Some(is_whole) =
                self.read(index + 1, &rest[end + step.until.len()..], parts, tries)
            {
                return Some((end, is_whole));
            }
        };
        let (end, is_whole) = next(parts, tries)?;
        let is_sure = is_whole
            && self.steps.last().is_some_and(|last| last.extent == Extent::Quoted)
            || self.steps[index..].iter().all(|step| step.column != TIME && step.column != CLIENT);
        if !is_sure && (next(&mut [], tries).is_some() || *tries == 0) {
            *tries = 0;
            return None;
        }
        if let Some(part) = parts.get_mut(step.column) {
            *part = Some(&rest[..end]);
        }
        Some(is_whole)
    }

    /// A user name may have spaces, but so has one into which a prefix has pushed other fields.
    fn is_shifted(&self, parts: &Parts<'_>) -> bool {
        let Some(user) = parts[USER].filter(|user| user.contains(&b' ')) else { return false };
        let starts_with_address =
            self.steps[0].column == CLIENT && parts[CLIENT].is_some_and(is_address);
        let first_word = user.split(|byte| b" ,".contains(byte)).next();
        // A line that was cut off and runs into the next has that one's client in its user.
        let has_client = |at: usize| user[..at].last().is_some_and(u8::is_ascii_digit);
        parts[IDENT].is_some_and(|ident| ident != b"-")
            || memmem::find_iter(user, b" - ").any(has_client)
            || first_word.is_some_and(is_address) && !user.contains(&b'[')
            || !starts_with_address
                && (user.starts_with(b"- ") || memmem::find(user, b" - ").is_some())
    }

    #[cold]
    fn refusal(&self, line: &[u8]) -> DecodeError {
        let expected = match self.is_default {
            true => "as in `192.0.2.1 - - [09/Mar/2024:17:30:00 +0000] \"GET / HTTP/1.1\" 200 ...`",
            false => "in the given format",
        };
        DecodeError::new(format!(
            "expected one access log line, {expected}, but found {}; set the option `log_format` \
             to the server's LogFormat or log_format; for CSV or JSON, set the option `format`",
            excerpt(line)
        ))
    }
}

/// How many ends of fields are tried in one line, which keeps the time linear in its length.
const TRIES: u32 = 256;
/// With the text that follows it.
const LONGEST_TIME: usize = 256;
/// Where the status stands in the default format.
const STATUS_STEP: usize = 5;

/// A shortcut to the status, for a line in the default format with no user and one bracket.
#[inline]
fn usual_start<'a>(line: &'a [u8], parts: &mut Parts<'a>) -> Option<&'a [u8]> {
    let (client, rest) = line.split_at(line.iter().position(|b| !matches!(b, b'.' | b'0'..=b'9'))?);
    let rest = rest.strip_prefix(b" - - [").filter(|rest| memchr(b'[', rest).is_none())?;
    let (time, rest) = rest.split_first_chunk::<26>()?;
    let rest = rest.strip_prefix(b"] \"")?;
    let (request, rest) = rest.split_at(closing_quote(rest)?);
    let rest = rest.strip_prefix(b"\" ")?;
    let is_usual = matches!(rest, [b'0'..=b'9', b'0'..=b'9', b'0'..=b'9', b' ', ..])
        && !client.is_empty()
        && !is_torn_address(client);
    is_usual.then(|| {
        parts[..=REQUEST].copy_from_slice(&[client, b"-", b"-", time, request].map(Some));
        rest
    })
}

impl Step {
    fn end(&self, text: &[u8]) -> Option<usize> {
        match self.extent {
            Extent::Quoted => closing_quote(text),
            Extent::Words(count) => {
                let text = if self.column == TIME {
                    text.get(..LONGEST_TIME).unwrap_or(text)
                } else {
                    text
                };
                let words =
                    |end| text[..end].split(|&b| b == b' ').filter(|w| !w.is_empty()).count();
                let end = self.ends(text).find(|&end| count == 0 || words(end) == count);
                end.or((self.column == STATUS).then_some(text.len()))
            }
            // Proxies are listed as `a, b`, and nginx's upstreams also as `a : b`.
            _ => {
                let is_in_list = |at: usize| {
                    text[..at].ends_with(b",")
                        || text[..at].ends_with(b" :")
                        || text[at..].starts_with(b" : ")
                };
                let may_be_list = self.column >= NAMES.len() && !self.until.starts_with(b" :");
                let end = memchr_iter(b' ', text).find(|&at| !may_be_list || !is_in_list(at));
                Some(end.unwrap_or(text.len()))
            }
        }
    }

    /// Each place in `text` at which the text that follows this field stands.
    fn ends(&self, text: &[u8]) -> impl Iterator<Item = usize> {
        let rare = self.until.iter().position(|&byte| byte != b' ').unwrap_or(0);
        let found = self.until.get(rare).into_iter().flat_map(|&byte| memchr_iter(byte, text));
        let found = found.filter_map(move |at| at.checked_sub(rare));
        let found = found.filter(|&at| text[at..].starts_with(&self.until));
        found.chain(self.until.is_empty().then_some(text.len()))
    }

    fn allows(&self, text: &[u8]) -> bool {
        let is_number = || text.iter().all(u8::is_ascii_digit);
        let in_host_name = |byte: &u8| byte.is_ascii_alphanumeric() || b".-_".contains(byte);
        match self.column {
            CLIENT => {
                !text.is_empty()
                    && !is_torn_address(text)
                    && (text.iter().all(in_host_name) || is_address(text))
            }
            TIME => !text.is_empty() && !text.iter().any(|byte| matches!(byte, b'[' | b']' | b'"')),
            STATUS => text.len() == 3 && is_number() || text == b"-",
            BYTES => !text.is_empty() && is_number() || text == b"-",
            _ => !text.is_empty() || self.extent != Extent::Word,
        }
    }
}

/// The start of one IPv4 address, and then another.
#[inline]
fn is_torn_address(text: &[u8]) -> bool {
    text.iter().filter(|&&byte| byte == b'.').count() > 3
        && text.iter().all(|byte| matches!(byte, b'.' | b'0'..=b'9'))
}

fn is_address(text: &[u8]) -> bool {
    str::from_utf8(text).is_ok_and(|text| {
        let (address, zone) = text.split_once('%').unwrap_or((text, ""));
        address.parse::<IpAddr>().is_ok() && zone.bytes().all(|b| b.is_ascii_alphanumeric())
            || text.parse::<SocketAddr>().is_ok()
            || text == "unix:"
    })
}

#[inline]
fn closing_quote(text: &[u8]) -> Option<usize> {
    let mut at = 0;
    loop {
        at += memchr2(b'"', b'\\', text.get(at..)?)?;
        if text[at] == b'"' {
            return Some(at);
        }
        at += 2;
    }
}
