//! Works out a file's text encoding.

use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE, WINDOWS_1252};
use serde::{Deserialize, Serialize};

pub(super) const ADVICE: &str = "name the file's encoding with the `encoding` option, such as \
                                 \"windows-1252\" or \"utf-8\"";

/// An encoding that has been settled on. It is part of a position, so that a file is read the same
/// way after a restart.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Charset {
    name: String,
    /// Whether it rests on no more than some bytes not being UTF-8.
    pub is_guess: bool,
}

impl Charset {
    fn certain(encoding: &'static Encoding) -> Self {
        Self { name: encoding.name().into(), is_guess: false }
    }

    pub fn for_label(label: &str) -> Result<Self, String> {
        Encoding::for_label_no_replacement(label.as_bytes()).map(Self::certain).ok_or_else(|| {
            format!(
                "there is no encoding called {label:?}; use a label such as \"utf-8\", \
                 \"utf-16le\", \"windows-1252\" or \"shift_jis\""
            )
        })
    }

    pub fn encoding(&self) -> &'static Encoding {
        Encoding::for_label(self.name.as_bytes()).unwrap_or(UTF_8)
    }

    pub fn is_utf8(&self) -> bool {
        self.name == UTF_8.name()
    }

    /// The encoding that a byte-order mark declares, and the mark's length.
    pub fn from_mark(head: &[u8]) -> Result<Option<(Self, usize)>, &'static str> {
        match head {
            [0xFF, 0xFE, 0, 0, ..]
            | [0, 0, 0xFE, 0xFF, ..]
            | [1..=127, 0, 0, 0, 1..=127, 0, ..] => Err("the file is UTF-32; convert it to UTF-8"),
            _ => Ok(Encoding::for_bom(head).map(|(found, length)| (Self::certain(found), length))),
        }
    }

    /// UTF-16 without a mark shows in the zero bytes of its digits, commas and line ends.
    pub fn from_zeros(head: &[u8]) -> Option<Self> {
        let units = head[..head.len().min(1024)].as_chunks::<2>().0;
        let little = units.iter().filter(|unit| matches!(unit, [1..=127, 0])).count();
        let big = units.iter().filter(|unit| matches!(unit, [0, 1..=127])).count();
        let (most, encoding) = if little > big { (little, UTF_16LE) } else { (big, UTF_16BE) };
        (most * 4 > units.len() && most > 4 * little.min(big)).then(|| Self::certain(encoding))
    }

    /// Judges by the first bytes that are not ASCII, and what follows them. One bad line alone is
    /// as likely to be damage, and is left to be reported.
    pub fn from_sample(sample: &[u8]) -> Self {
        let (good, bad) = count_lines(sample);
        match bad >= 2 && bad > 10 * good {
            true => Self { is_guess: true, ..Self::certain(WINDOWS_1252) },
            false => Self::certain(UTF_8),
        }
    }
}

/// Whether more of the lines that are not ASCII are UTF-8 than are not.
pub(super) fn looks_like_utf8(sample: &[u8]) -> bool {
    let (good, bad) = count_lines(sample);
    good > bad
}

/// Of the lines that are not ASCII, how many are UTF-8 and how many are not.
fn count_lines(sample: &[u8]) -> (usize, usize) {
    let lines = sample.split(|byte| matches!(byte, b'\n' | b'\r')).filter(|line| !line.is_ascii());
    lines.fold((0, 0), |(good, bad), line| match std::str::from_utf8(line) {
        Ok(_) => (good + 1, bad),
        // The sample may end in the middle of a character.
        Err(error)
            if error.error_len().is_none()
                && line.as_ptr_range().end == sample.as_ptr_range().end =>
        {
            (good, bad)
        }
        Err(_) => (good, bad + 1),
    })
}
