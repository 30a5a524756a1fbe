//! JSON objects that wrap the records in an array, as in `{"total": 2, "rows": [{..}, {..}]}`.

use super::json_framing::Nesting;

/// How many objects deep an array is looked for, when the user has not named it.
const DEEPEST: usize = 4;

/// The name of the member that starts `text`, and where its value starts. The outer `None` says
/// that `text` ends too soon, and the inner one that this is no member.
pub(super) fn member(text: &[u8]) -> Option<Option<(String, usize)>> {
    if *text.first()? != b'"' {
        return Some(None);
    }
    let (name, rest) = text.split_at(Nesting::default().end_in(text)?);
    let (b':', rest) = rest.trim_ascii_start().split_first()? else { return Some(None) };
    let value = Some(rest.trim_ascii_start()).filter(|value| !value.is_empty())?;
    Some(serde_json::from_slice(name).ok().map(|name| (name, text.len() - value.len())))
}

/// The names and values in an object, as far as it is whole.
fn members(mut rest: &[u8]) -> impl Iterator<Item = (String, &[u8])> {
    std::iter::from_fn(move || {
        let [b'{' | b',', text @ ..] = rest.trim_ascii_start() else { return None };
        let text = text.trim_ascii_start();
        let (name, at) = member(text)??;
        let (text, end) = (&text[at..], Nesting::default().end_in(&text[at..]));
        let (value, after) = text.split_at(end.unwrap_or(text.len()));
        rest = after;
        Some((name, value))
    })
}

/// The path to an array of objects in `object`, if they are more like records with `names` than
/// `object` itself is. One that is not whole may have its own members further on.
pub(super) fn wrapped(object: &[u8], is_whole: bool, names: &[&str]) -> Option<String> {
    let (inner, path) = best_array(object, names, DEEPEST)?;
    let is_wrapper = match matches(object, names) {
        0 => is_whole || inner > 0,
        outer if is_whole => inner > outer,
        _ => inner == names.len(),
    };
    is_wrapper.then_some(path)
}

fn best_array(object: &[u8], names: &[&str], depth: usize) -> Option<(usize, String)> {
    let unread = members(object).filter(|(member, _)| !names.contains(&member.as_str()));
    let arrays = unread.filter_map(|(member, value)| match value {
        [b'[', inside @ ..] => {
            let first = Some(inside.trim_ascii_start()).filter(|first| first.starts_with(b"{"))?;
            let (first, rest) = first.split_at(Nesting::default().end_in(first)?);
            matches!(rest.trim_ascii_start(), [b',' | b']', ..])
                .then(|| (matches(first, names), member))
        }
        [b'{', ..] if depth > 1 => best_array(value, names, depth - 1)
            .map(|(matches, path)| (matches, format!("{member}.{path}"))),
        _ => None,
    });
    arrays.max_by_key(|&(matches, _)| matches)
}

/// How many members of `object` are one of `names`, or the start of such a path.
fn matches(object: &[u8], names: &[&str]) -> usize {
    let leads = |member: &str, name: &str| {
        name.strip_prefix(member).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
    };
    members(object).filter(|(member, _)| names.iter().any(|name| leads(member, name))).count()
}
