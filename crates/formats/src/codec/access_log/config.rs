//! Reads a log format as it stands in the configuration of Apache or nginx.

use std::str::FromStr;

use super::{CLIENT, Extent, LogFormat, NAMES, REQUEST, STATUS, Step, TIME};
use crate::error::{DecodeError, excerpt};

const COMMON: &str = r#"%h %l %u %t "%r" %>s %b"#;
const COMBINED: &str = r#"%h %l %u %t "%r" %>s %b "%{Referer}i" "%{User-Agent}i""#;
const MOST_FIELDS: usize = 256;

/// For each of [`NAMES`], the variables that it stands for. The first in a format gets the name.
const VARIABLES: [&str; 12] = [
    "remote_addr remote_host",
    "remote_ident",
    "remote_user",
    "time_local time_iso8601 msec",
    "request",
    "request_method",
    "request_uri uri uri_query_string uri_is_args_args",
    "server_protocol",
    "status",
    "body_bytes_sent bytes_sent",
    "http_referer",
    "http_user_agent",
];
/// Apache's directives, under nginx's names where it has them.
const DIRECTIVES: &str = "a:remote_addr A:server_addr b:body_bytes_sent B:body_bytes_sent \
    D:request_time_us f:request_filename h:remote_host H:server_protocol I:request_length \
    k:keepalive_requests l:remote_ident L:log_id m:request_method O:bytes_sent p:server_port P:pid \
    q:query_string r:request R:handler s:status S:bytes_transferred t:time_local T:request_time \
    u:remote_user U:uri v:server_name V:host X:connection_status";
/// Those that take a name in braces, with what is put before it.
const FAMILIES: &str = "i:http_ o:sent_http_ C:cookie_ e:env_ n:note_ x: c:ssl_ ^:trailer_";

/// A field of a format, and the text that follows it.
#[derive(Default)]
struct Variable {
    name: String,
    layout: Option<String>,
    until: String,
}

impl FromStr for LogFormat {
    type Err = DecodeError;

    fn from_str(format: &str) -> Result<Self, DecodeError> {
        Self::new(format)
    }
}

impl LogFormat {
    /// Takes the format alone, the whole directive with its quotes, `common` or `combined`.
    ///
    /// # Errors
    ///
    /// If the format has no field, an unknown directive or a quote that is not closed.
    pub fn new(format: &str) -> Result<Self, DecodeError> {
        let refuse = |why: String| {
            DecodeError::new(format!(
                "cannot use {} for the option `log_format`: {why}; one that works is `{COMMON}`",
                excerpt(format.as_bytes())
            ))
        };
        let text = unquoted(format.trim()).ok_or_else(|| refuse("a quote is not closed".into()))?;
        let (prefix, variables) = variables(&text).map_err(refuse)?;
        let mut format = Self {
            prefix: prefix.clone().into_bytes(),
            steps: Vec::new(),
            required: variables.len(),
            names: Vec::new(),
            layout: None,
            is_default: text == COMBINED,
        };
        let mut before = &prefix;
        for variable in &variables {
            format.push(variable, before);
            before = &variable.until;
        }
        let place = |column| format.steps.iter().position(|step| step.column == column);
        let (client, time, request) = (place(CLIENT), place(TIME), place(REQUEST));
        if let Some(status) = place(STATUS) {
            format.required = status.max(client.max(time).unwrap_or(0)) + 1;
        }
        if request.is_some() {
            format.names.extend((REQUEST + 1..STATUS).map(|part| (NAMES[part].into(), part)));
        }
        Ok(format)
    }

    fn push(&mut self, Variable { name, layout, until }: &Variable, before: &str) {
        let known = VARIABLES.iter().position(|names| names.split(' ').any(|known| known == name));
        let free = known.filter(|&column| self.steps.iter().all(|step| step.column != column));
        let column = free.unwrap_or(NAMES.len() + self.steps.len());
        self.names.extend(free.map(|column| (NAMES[column].into(), column)));
        let is_taken = |name: &String| self.names.iter().any(|(n, c)| n == name && *c != column);
        let mut own = [name.clone()].into_iter().chain((2..).map(|n| format!("{name}_{n}")));
        let own = own.find(|name| !is_taken(name));
        self.names.extend(own.map(|name| (name, column)));
        if column == TIME {
            self.layout.clone_from(layout);
        }
        let is_word = until.is_empty() || until.starts_with(' ');
        let is_visitors = ["http_", "cookie_", "arg", "uri", "request_uri", "query_string"];
        let extent = match name.as_str() {
            _ if before.ends_with('"') && until.starts_with('"') => Extent::Quoted,
            _ if known == Some(TIME) && until.starts_with(']') => Extent::Words(0),
            _ if known == Some(TIME) => Extent::Words(match layout {
                Some(layout) => layout.split_whitespace().count(),
                None => 1 + usize::from(name == "time_local"),
            }),
            "remote_user" | "request" | "http_user_agent" => Extent::Any,
            _ if is_word => Extent::Word,
            _ if is_visitors.iter().any(|start| name.starts_with(start)) => Extent::Any,
            _ => Extent::Words(0),
        };
        self.steps.push(Step { extent, column, until: until.clone().into_bytes() });
    }
}

/// The format itself, without the directive's name, nickname, quotes and escapes.
fn unquoted(text: &str) -> Option<String> {
    if text.eq_ignore_ascii_case("common") || text.eq_ignore_ascii_case("combined") {
        return Some(COMBINED.into());
    }
    let (mut bare, mut pieces, mut count, mut quote) = (String::new(), String::new(), 0, None);
    let mut has_format_outside = false;
    let mut chars = text.chars();
    while let Some(mut c) = chars.next() {
        let is_escaped = c == '\\';
        if is_escaped {
            c = match chars.next()? {
                't' => '\t',
                '\n' => continue,
                other => other,
            };
        }
        bare.push(c);
        match quote {
            Some(open) if c == open && !is_escaped => quote = None,
            Some(_) => pieces.push(c),
            None if matches!(c, '"' | '\'') && !is_escaped && !bare.ends_with("=\"") => {
                (quote, count) = (Some(c), count + 1);
            }
            None => {
                has_format_outside |=
                    !(c.is_alphanumeric() || c.is_whitespace() || "_-=;.".contains(c))
            }
        }
    }
    // `"%h" "%t"` is a format with quotes in it, where `'$a ' '$b'` is one in two pieces.
    let is_bare = has_format_outside
        || count > 1
            && text.starts_with('"')
            && text.ends_with('"')
            && !text.contains(['\\', '\n']);
    if is_bare { Some(bare) } else { quote.is_none().then_some(pieces) }
}

/// The text before the first field, and the fields.
fn variables(mut text: &str) -> Result<(String, Vec<Variable>), String> {
    let is_name = |c: char| c.is_ascii_alphanumeric() || c == '_';
    let is_nginx = text.split('$').skip(1).any(|s| s.starts_with(|c| is_name(c) || c == '{'));
    let mut all = vec![Variable::default()];
    while let Some(last) = all.last_mut() {
        let (literal, rest) =
            text.split_once(if is_nginx { '$' } else { '%' }).unwrap_or((text, ""));
        last.until.push_str(literal);
        if literal.len() == text.len() {
            break;
        }
        let mut next = Variable::default();
        if is_nginx {
            let braced = rest.strip_prefix('{').and_then(|rest| rest.split_once('}'));
            let name;
            (name, text) =
                braced.unwrap_or(rest.split_at(rest.find(|c| !is_name(c)).unwrap_or(rest.len())));
            next.name = name.to_ascii_lowercase();
            next.layout = (name == "msec").then(|| "%s%.f".into());
        } else if let Some(rest) = rest.strip_prefix('%') {
            last.until.push('%');
            text = rest;
            continue;
        } else {
            let unknown = || {
                format!("there is no directive at {}", excerpt(&text.as_bytes()[literal.len()..]))
            };
            (next, text) = directive(rest).ok_or_else(unknown)?;
            if next.name == "time_local" && next.layout.is_none() {
                last.until.push('[');
                next.until.push(']');
            }
        }
        let has_year = |layout: &str| ["%Y", "%F", "%s", "sec"].iter().any(|d| layout.contains(d));
        match (&mut last.layout, &next.layout) {
            // Apache writes a time in pieces: `%{%F %T}t.%{msec_frac}t`.
            (Some(first), Some(more))
                if last.until.len() <= 1 && !(has_year(first) && has_year(more)) =>
            {
                *first += &(std::mem::take(&mut last.until) + more);
            }
            _ if last.until.is_empty() && !last.name.is_empty() => {
                last.name += &format!("_{}", next.name)
            }
            _ => all.push(next),
        }
    }
    let prefix = all.remove(0).until;
    match all.len() {
        1..=MOST_FIELDS => Ok((prefix, all)),
        0 => Err("it has no field, such as %h or $remote_addr".into()),
        _ => Err(format!("it has over {MOST_FIELDS} fields")),
    }
}

/// The Apache directive that follows a `%`, and the text after it.
fn directive(text: &str) -> Option<(Variable, &str)> {
    let is_modifier = |c: char| c.is_ascii_digit() || "<>!,".contains(c);
    let text = text.trim_start_matches(is_modifier);
    let (argument, text) =
        text.strip_prefix('{').map_or(Some(("", text)), |t| t.split_once('}'))?;
    let text = text.trim_start_matches(is_modifier);
    let (letter, rest) = (text.get(..1)?, text.get(if text.starts_with('^') { 3 } else { 1 }..)?);
    let find = |table: &'static str| {
        table.split(' ').find_map(|entry| entry.strip_prefix(letter)?.strip_prefix(':'))
    };
    let plain = argument.to_ascii_lowercase().replace('-', "_");
    let name = match find(FAMILIES) {
        Some(family) if !argument.is_empty() => family.to_owned() + &plain,
        _ if argument.is_empty() || "tah".contains(letter) => find(DIRECTIVES)?.to_owned(),
        _ => format!("{}_{plain}", find(DIRECTIVES)?),
    };
    let layout = match argument.trim_start_matches("begin:").trim_start_matches("end:") {
        _ if letter != "t" => None,
        "" | "begin" | "end" => None,
        "sec" => Some("%s"),
        "msec_frac" | "usec_frac" => Some("%f"),
        layout => Some(layout),
    };
    Some((Variable { name, layout: layout.map(String::from), until: String::new() }, rest))
}
