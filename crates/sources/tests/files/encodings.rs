//! Encodings and compression.

use std::collections::HashMap;

use highwater::Pipeline;
use highwater::sinks::Collector;
use highwater::sources::Files;

use crate::support::{SECOND, append, gzip, lines, start, utf16};

fn read(contents: impl AsRef<[u8]>) -> Result<Vec<String>, String> {
    lines(Files::in_memory("notes", contents))
}

#[test]
fn utf16_reads_as_its_utf8_twin_by_its_mark_or_its_label() {
    let text = "1,café\n2,𝄞 東京 \u{FFFD}\n".repeat(5_000);
    let orders =
        [(u16::to_le_bytes as fn(u16) -> [u8; 2], "utf-16le"), (u16::to_be_bytes, "utf-16be")];
    for (to_bytes, label) in orders {
        let marked = utf16(&format!("\u{FEFF}{text}"), to_bytes);
        assert!(read(gzip(&marked)).unwrap().iter().eq(text.lines()));
        // The mark counts for more than the label.
        for (file, label) in [(marked, "latin1"), (utf16(&text, to_bytes), label)] {
            let read = lines(Files::in_memory("a", file).encoding(label));
            assert!(read.unwrap().iter().eq(text.lines()));
        }
        for text in [&text[..], "user,at\r\n", "имя\nИван\n", "名前,時刻\n一郎,1\n"] {
            let error = read(utf16(text, to_bytes)).unwrap_err();
            assert!(error.contains("`encoding` option") && error.contains(label), "{error}");
        }
    }
    assert_eq!(lines(Files::in_memory("a", "a\0b\0").encoding("utf-8")).unwrap(), ["a\0b\0"]);
    assert_eq!(read("\0\0\0\0\0a\nb\0\nc\n").unwrap().len(), 3);
}

#[test]
fn no_encoding_is_guessed_and_the_message_names_the_option() {
    for (file, label, text) in [
        (&b"caf\xE9\n\x805\n"[..], "latin1", ["café", "€5"]),
        (b"\xC8\xE2\xE0\xED\n\xDF\n", "windows-1251", ["Иван", "Я"]),
        (b"\x93\x8C\n\x8B\x9E", "shift_jis", ["東", "京"]),
    ] {
        let error = read(file).unwrap_err();
        assert!(
            error.contains("line 1") && error.contains("`encoding` option, such as"),
            "{error}"
        );
        assert_eq!(lines(Files::in_memory("a", file).encoding(label)).unwrap(), text);
    }
    for file in [&b"a\n\x93\n"[..], b"a\n\x93"] {
        let error = lines(Files::in_memory("a", file).encoding("shift_jis")).unwrap_err();
        assert!(error.contains("line 2: the record has bytes that are not Shift_JIS"), "{error}");
    }
    let error = lines(Files::in_memory("a", "").encoding("ansi")).unwrap_err();
    assert!(error.contains("no encoding called \"ansi\""), "{error}");
}

#[test]
fn a_header_in_another_encoding_names_the_option() {
    let files = || Files::in_memory("a.csv", b"\xE8\xEC\xFF,n\na,1\n");
    let by_name = start(files().fields(["имя"], |[name]| Ok(name.key()?.to_owned()))).err();
    let as_map = start(files().csv::<HashMap<String, String>>()).err();
    for error in [by_name, as_map].map(|error| error.unwrap().to_string()) {
        assert!(error.contains("`encoding` option"), "{error}");
    }
}

#[test]
fn a_followed_file_is_decoded_as_its_bytes_trickle_in() {
    let wide = utf16("\u{FEFF}𝄞\u{FFFD}\n", u16::to_le_bytes);
    for (file, label, line) in [
        (&wide[..], "utf-8", "𝄞\u{FFFD}"),
        ("\u{FEFF}é\n".as_bytes(), "latin1", "é"),
        (b"\xE9\n", "latin1", "é"),
    ] {
        let log = tempfile::NamedTempFile::new().unwrap();
        let (mut job, output) = start(Files::new(&log).follow().encoding(label).lines()).unwrap();
        for byte in file {
            append(log.path(), [*byte]);
            job.advance_clock(SECOND).unwrap();
        }
        assert_eq!(output.take(), [line]);
    }
}

#[test]
fn gzip_may_be_padded_with_zeros_and_nothing_else() {
    for zeros in [1, 511, 100_000].map(|count| vec![0; count]) {
        let padded = [gzip("a\n"), zeros.clone(), gzip("b\n"), zeros].concat();
        assert_eq!(read(&padded).unwrap(), ["a", "b"]);
        assert!(read([&padded[..], b"one more line\n"].concat()).unwrap_err().contains("damaged"));
    }
}

#[test]
fn archives_and_binary_tables_are_refused_by_name() {
    let tar = |magic: &[u8]| [&b"a.log"[..], &[0; 252], magic, &[0; 247], b"line\n"].concat();
    for (file, name) in [
        (&tar(b"ustar\x0000")[..], "tar archive"),
        (&tar(b"ustar  \0"), "tar archive"),
        (b"PK\x03\x04a", "zip"),
        (b"\xFD7zXZ\0", "xz"),
        (b"BZh91AY&SY", "bzip2"),
        (b"7z\xBC\xAF\x27\x1C", "7z"),
        (b"PAR1\x15\x04", "Parquet"),
        (b"Obj\x01", "Avro"),
    ] {
        for error in [read(file), read(gzip(file))].map(Result::unwrap_err) {
            assert!(error.contains(name), "{error}");
        }
    }
    for text in ["PAR1", "ORCID", "BZh9", "PK"] {
        assert_eq!(read(text).unwrap(), [text]);
    }
}

#[test]
fn a_stray_byte_spoils_only_its_own_record() {
    let wide = |text| utf16(text, u16::to_le_bytes);
    for file in [
        [&b"x\xFFx\n"[..], "é\nü\n".as_bytes()].concat(),
        ["é\n".as_bytes(), b"x\xE9\n", "ü\n".as_bytes()].concat(),
        [wide("\u{FEFF}é\nx"), vec![0x00, 0xD8], wide("\nü\n")].concat(),
    ] {
        let (pipeline, good) = (Pipeline::new(), Collector::new());
        pipeline.source(Files::in_memory("a", file).lines()).skip_unreadable().sink(good.clone());
        assert_eq!(pipeline.run().unwrap().unreadable(), 1);
        assert_eq!(good.take(), ["é", "ü"]);
    }
}

#[test]
#[cfg(feature = "zstd")]
fn zstd_is_read_and_must_be_whole() {
    let file = ["a\n", "b\n"].map(|text| zstd::encode_all(text.as_bytes(), 1).unwrap()).concat();
    assert_eq!(read(&file).unwrap(), ["a", "b"]);
    for magic in 0x50..=0x5F {
        let skippable = [&[magic][..], b"\x2A\x4D\x18\x02\0\0\0hi", &file].concat();
        assert_eq!(read(skippable).unwrap(), ["a", "b"]);
    }
    assert!(read(&file[..file.len() - 1]).unwrap_err().contains("zstd data is cut short"));
}

#[test]
#[cfg(not(feature = "zstd"))]
fn zstd_names_its_feature() {
    for file in [b"\x28\xB5\x2F\xFD\0", b"\x5E\x2A\x4D\x18\0"] {
        assert!(read(file).unwrap_err().contains("`zstd` feature"));
    }
}
