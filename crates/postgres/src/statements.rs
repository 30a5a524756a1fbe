//! The SQL of the sink. Names are quoted, and rows are bound as JSON that the server converts.

/// Gives the table's name with its schema, so that no built-in type can be taken for its rows. Then
/// come its columns of bytes and of arrays of those, and whether writing is turned off. A domain has
/// the send function of its base type.
pub(crate) const FIND_TABLE: &str = "SELECT format('%I.%I', nspname, relname), \
    ARRAY(SELECT attname::text FROM pg_attribute JOIN pg_type own ON own.oid = atttypid \
        WHERE attrelid = pg_class.oid AND own.typsend = 'byteasend'::regproc), \
    ARRAY(SELECT attname::text FROM pg_attribute JOIN pg_type own ON own.oid = atttypid \
        JOIN pg_type element ON element.typarray IN (own.oid, own.typbasetype) AND element.typarray <> 0 \
        WHERE attrelid = pg_class.oid AND element.typsend = 'byteasend'::regproc), \
    current_setting('transaction_read_only')::bool AND NOT pg_is_in_recovery() \
    FROM pg_class \
    JOIN pg_namespace ON pg_namespace.oid = relnamespace WHERE pg_class.oid = to_regclass($1)";

pub(crate) fn quoted(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}

fn list<'a>(
    names: impl IntoIterator<Item = &'a String>,
    joint: &str,
    spell: impl Fn(String) -> String,
) -> String {
    Vec::from_iter(names.into_iter().map(|name| spell(quoted(name)))).join(joint)
}

/// The deletes and the upserts that apply the last change of each key. Doing so twice changes nothing.
pub(crate) fn apply(table: &str, key: &[String], columns: &[String]) -> [String; 2] {
    let of_row = |name| format!("(latest.r).{name}");
    let (keys, values) =
        (list(key, ", ", |name| format!("(r).{name}")), list(columns, ", ", of_row));
    let is_same = list(key, " AND ", |name| format!("target.{name} = (latest.r).{name}"));
    let others = list(columns.iter().filter(|it| !key.contains(it)), ", ", |name| {
        format!("{name} = EXCLUDED.{name}")
    });
    let update = if others.is_empty() { "NOTHING".into() } else { format!("UPDATE SET {others}") };
    let (key, columns) = (list(key, ", ", |name| name), list(columns, ", ", |name| name));
    let latest = format!(
        "WITH given AS MATERIALIZED (\
            SELECT json_populate_record(NULL::{table}, text::json) AS r, deletes, number \
            FROM unnest($1::text[], $2::bool[]) WITH ORDINALITY AS change(text, deletes, number)), \
         latest AS (SELECT DISTINCT ON ({keys}) * FROM given ORDER BY {keys}, number DESC)"
    );
    [
        format!(
            "{latest} DELETE FROM {table} AS target USING latest WHERE latest.deletes AND {is_same}"
        ),
        format!(
            "{latest} INSERT INTO {table} ({columns}) OVERRIDING SYSTEM VALUE \
             SELECT {values} FROM latest WHERE NOT latest.deletes ORDER BY latest.number \
             ON CONFLICT ({key}) DO {update}"
        ),
    ]
}
