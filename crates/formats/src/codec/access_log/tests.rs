//! Log formats, and the lines that they read and refuse.

use super::*;

const REST: &str = r#"[09/Mar/2024:17:30:00 +0000] "GET /x y HTTP/1.1" 304 - "-" "A \"B\" \\""#;
const FORGED: &str = "[01/Jan/2200:00:00:00 +0000]";

/// The fields that `names` lists, or the refusal.
fn shown(format: &str, names: &str, line: &str) -> String {
    let format = LogFormat::new(format).unwrap();
    let show = |name| match format.fields(line.as_bytes(), &[format.column(name).unwrap()])? {
        [Some(time)] if name == "time" => {
            format.times(TimeOptions::new()).parse_bytes(time).map(|time| time.to_string())
        }
        [part] => Ok(String::from_utf8_lossy(part.unwrap_or(b"?")).into()),
    };
    let parts: Result<Vec<_>, _> = names.split(' ').map(show).collect();
    parts.map_or_else(|error| error.to_string(), |parts| parts.join("|"))
}

#[track_caller]
fn refused(format: &str, line: &str) {
    let found = shown(format, "client time", line);
    assert!(found.contains("the option `log_format`"), "{line}: {found}");
}

#[test]
fn a_combined_line_has_every_field() {
    let rest = r#"2024-03-09T17:30:00Z|GET /x y HTTP/1.1|GET|/x y|HTTP/1.1|304|0|-|A \"B\" \\"#;
    for start in ["192.0.2.1|-|-", "192.0.2.1|-|a b", "::1|id|\"\"", "a.example|-|a b"] {
        let line = format!("{} {REST} 0.25", start.replace('|', " "));
        assert_eq!(shown("combined", &NAMES.join(" "), &line), format!("{start}|{rest}"));
    }
}

#[test]
fn a_line_counts_once_it_has_its_status() {
    for line in ["192.0.2.1 - -", "::1 - a"].map(|start| format!("{start} {REST}")) {
        let status_end = line.find("304").unwrap() + 3;
        (0..status_end).for_each(|end| refused("combined", &line[..end]));
        for end in status_end..line.len() {
            assert_eq!(shown("combined", "status agent", &line[..end]), "304|?");
        }
    }
}

#[test]
fn a_line_that_runs_into_the_next_does_not_hide_it() {
    let whole = format!("192.0.2.1 - - {REST}");
    for (end, user) in (4..whole.find("304").unwrap()).flat_map(|end| [(end, "-"), (end, "ann")]) {
        refused("combined", &format!("{}192.0.2.2 - {user} {REST}", &whole[..end]));
    }
}

#[test]
fn no_prefix_becomes_the_client() {
    for prefix in [
        "shop.example:443 ",
        "shop.example ",
        "Mar  9 17:30:00 web nginx: ",
        "web-1  | ",
        "web - ",
        "198.51.100.1 - ",
        "198.51.100.1, ",
        "198.51.100.1,",
        "198.51.100.1 ",
        "- ",
        " ",
        "\0\0",
        "\u{feff}",
        "a.log\0ustar\0",
        "access.log:",
        "2024-03-09T17:30:00Z stdout F ",
    ] {
        for user in ["-", "ann"] {
            refused("combined", &format!("{prefix}192.0.2.1 - {user} {REST}"));
        }
    }
}

#[test]
fn nothing_that_a_visitor_writes_becomes_the_time() {
    let time = |line: String| assert_eq!(shown("combined", "time", &line), "2024-03-09T17:30:00Z");
    for user in ["a[bot]", "[", "] [x", FORGED, &format!(r#"- {FORGED} \"GET /\" 200 5"#)] {
        time(format!("192.0.2.1 - {user} {REST}"));
    }
    time(format!(r#"192.0.2.1 - - [09/Mar/2024:17:30:00 +0000] "-" 200 5 "x {FORGED} " " 200 5""#));
    for end in ["200", "200 5", r#"200 5 "-" "x""#, r#"200 5 "-" ""#] {
        refused("combined", &format!(r#"192.0.2.1 - - {FORGED} "GET /" {end} {REST}"#));
    }
    let piped = "$remote_addr|$remote_user|$msec|$status|$http_user_agent";
    refused(piped, "192.0.2.1|a|7000000000|200|x|1710005400|200|curl");
    refused("combined", &format!("192.0.2.1 -{}", " [".repeat(100_000)));
}

#[test]
fn a_format_is_taken_as_it_stands_in_a_configuration() {
    let line = format!("shop.example:443 192.0.2.1 - - {REST}");
    for format in [
        r#"%v:%p %h %l %u %t "%r" %>s %O"#,
        r#"%v:%p %a %l %u %t \"%r\" %s %b \"%!200,304{Referer}i\""#,
        r#""%v:%p %h %l %u %t \"%r\" %>s %O""#,
        "LogFormat \"%v:%p %h %l %u \\\n%t \\\"%r\\\" %>s %O\" vhost",
        r#"${server_name}:$server_port $remote_addr - $remote_user [$time_local] "$request" $status"#,
        "log_format main escape=default '$server_name:$server_port $remote_addr - '\n  \
         '$remote_user [$time_local] \"$request\" '\n  \"$status\";",
    ] {
        let found = shown(format, "server_name server_port client time path status", &line);
        assert_eq!(found, "shop.example|443|192.0.2.1|2024-03-09T17:30:00Z|/x y|304", "{format}");
        refused(format, &format!("web {line}").replace(":443", ":443 x"));
    }
    for format in ["", "main", "%h %J", "%{Referer", "'$status", "%"] {
        let error = LogFormat::new(format).unwrap_err().to_string();
        assert!(error.contains("the option `log_format`"), "{error}");
    }
}

#[test]
fn a_time_is_read_as_the_format_writes_it() {
    for (time, text) in [
        ("$time_iso8601", "2024-03-09T18:30:00+01:00"),
        ("$time_local", "09/Mar/2024:18:30:00 +0100"),
        ("$msec", "1710005400.000"),
        ("%{sec}t", "1710005400"),
        ("%{end:usec}t", "1710005400000000"),
        ("%{%d/%m/%Y %T}t.%{msec_frac}t %{%z}t", "09/03/2024 18:30:00.000 +0100"),
    ] {
        let format = match time.starts_with('$') {
            true => format!("$remote_user {time} \"$request\" $status"),
            false => format!("%u {time} \"%r\" %s"),
        };
        let found = shown(&format, "user time", &format!("a b {text} \"-\" 200"));
        assert_eq!(found, "a b|2024-03-09T17:30:00Z", "{format}");
    }
}

#[test]
fn other_fields_have_the_names_of_nginx() {
    let format = r"%{X-Forwarded-For}i %h %m %U%q %s\t%D 100%% %{id}C %{id}C";
    let names = "http_x_forwarded_for client method path request_time_us cookie_id cookie_id_2";
    let found = shown(format, names, "a, b ::1 GET /x?y 200\t17 100% c d");
    assert_eq!(found, "a, b|::1|GET|/x?y|17|c|d");
    assert_eq!(shown(format, "status request_time_us", "- ::1 GET / 200"), "200|?");
    for format in [r#"{"a":"$remote_addr","s":"$status"}"#, r#"a="$remote_addr" s="$status""#] {
        let line = format.replace("$remote_addr", "::1").replace("$status", "200");
        assert_eq!(shown(format, "client status", &line), "::1|200");
    }
}

#[test]
fn damaged_formats_and_lines_never_panic() {
    let formats = [r#"%v:%p %h %l %u %{%F %T}t "%r" %>s %b"#, "'$http_a|$msec|${status} ' '$é'"];
    let line = format!("a:1 ::1 - b|1|200 {REST}");
    let (mut rng, mut usable) = (fastrand::Rng::with_seed(3), 0);
    let mut damaged = |text: &str| -> String {
        let mut damage = |c| {
            if rng.u8(..12) > 0 {
                Some(c)
            } else {
                rng.choice(['%', '$', '{', '}', '"', '\\', ' ', 'é', '^'])
            }
        };
        text.chars().filter_map(&mut damage).collect()
    };
    for format in formats.repeat(1_000) {
        let Ok(format) = LogFormat::new(&damaged(format)) else { continue };
        usable += 1;
        if let Ok([Some(client), _]) = format.fields(damaged(&line).as_bytes(), &[CLIENT, 20]) {
            assert!(!client.contains(&b' '));
        }
    }
    assert!(usable > 200, "{usable}");
}
