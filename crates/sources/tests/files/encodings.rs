//! Encodings and compression.

use highwater::Pipeline;
use highwater::sinks::Collector;
use highwater::sources::Files;

use crate::support::{gzip, lines, utf16};

fn read(contents: impl AsRef<[u8]>) -> Result<Vec<String>, String> {
    lines(Files::in_memory("notes", contents))
}

#[test]
fn utf16_reads_as_its_utf8_twin_with_or_without_a_mark() {
    let text = "1,café\n2,𝄞 東京\n".repeat(5_000);
    for to_bytes in [u16::to_le_bytes, u16::to_be_bytes] {
        for mark in ["", "\u{FEFF}"] {
            let file = utf16(&format!("{mark}{text}"), to_bytes);
            assert!(read(&file).unwrap().iter().eq(text.lines()));
            assert!(read(gzip(file)).unwrap().iter().eq(text.lines()));
        }
    }
}

#[test]
fn windows_1252_is_recognised_however_late_it_shows() {
    for ascii in [0, 3, 40_000] {
        let file = [&b"plain\n".repeat(ascii)[..], b"caf\xE9\n\x805\n"].concat();
        assert_eq!(read(file).unwrap()[ascii..], ["café", "€5"]);
    }
}

#[test]
fn what_is_ambiguous_names_the_option_that_settles_it() {
    let mixed = [b"\xE9a\n\xE9a\n".to_vec(), b"a\n".repeat(50_000), "é\n".into()].concat();
    for file in [b"a\ncaf\xE9\n".to_vec(), mixed] {
        assert!(read(&file).unwrap_err().contains("`encoding` option"));
        assert!(lines(Files::in_memory("notes", file).encoding("latin1")).is_ok());
    }
    assert_eq!(lines(Files::in_memory("a", b"\x93\x8C").encoding("shift_jis")).unwrap(), ["東"]);
    let error = lines(Files::in_memory("a", "").encoding("ansi")).unwrap_err();
    assert!(error.contains("no encoding called \"ansi\""), "{error}");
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
    assert!(read(&file[..file.len() - 1]).unwrap_err().contains("zstd data is cut short"));
}

#[test]
#[cfg(not(feature = "zstd"))]
fn zstd_names_its_feature() {
    assert!(read(b"\x28\xB5\x2F\xFD\0").unwrap_err().contains("`zstd` feature"));
}
