//! Searches many bytes at a time. Over the few bytes of a field, that beats a call to `memchr`.

use wide::u8x16;

const ONES: u64 = u64::from_ne_bytes([1; 8]);
const TOPS: u64 = ONES << 7;

/// Sets the top bit of the first byte below `limit`, and of no earlier byte.
#[inline(always)]
pub(crate) fn below(word: u64, limit: u8) -> u64 {
    word.wrapping_sub(ONES * u64::from(limit)) & !word & TOPS
}

/// Likewise for the first that is `byte`.
#[inline(always)]
pub(crate) fn equal(word: u64, byte: u8) -> u64 {
    below(word ^ (ONES * u64::from(byte)), 1)
}

/// Likewise for the first that is not a digit.
#[inline(always)]
pub(crate) fn not_digit(word: u64) -> u64 {
    let values = word ^ (ONES * u64::from(b'0'));
    (values.wrapping_add(ONES * (0x80 - 10)) | values) & TOPS
}

/// For each of `bytes`, a bit for each place that has it among the 64 from `offset`.
#[inline(always)]
pub(crate) fn places_of<const N: usize>(bytes: [u8; N], text: &[u8], offset: usize) -> [u64; N] {
    let (mut places, rest) = ([0; N], &text[offset..]);
    let mut mark = |chunk: [u8; 16], skipped: usize, at: usize| {
        for (places, byte) in places.iter_mut().zip(bytes) {
            let found = u8x16::from_array(chunk).simd_eq(u8x16::splat(byte)).to_bitmask();
            *places |= u64::from(found >> skipped) << at;
        }
    };
    if let Some(whole) = rest.first_chunk::<64>() {
        whole
            .as_chunks()
            .0
            .iter()
            .enumerate()
            .for_each(|(index, chunk)| mark(*chunk, 0, 16 * index));
        return places;
    }
    let (chunks, tail) = rest.as_chunks();
    chunks.iter().enumerate().for_each(|(index, chunk)| mark(*chunk, 0, 16 * index));
    let last = text.last_chunk().copied().unwrap_or_else(|| {
        let mut padded = [0; 16];
        padded[16 - text.len()..].copy_from_slice(text);
        padded
    });
    mark(last, 16 - tail.len(), rest.len() - tail.len());
    places
}

/// The number that the first `length` bytes spell, if they are 1 to 19 digits.
#[inline(always)]
pub(crate) fn whole_number(text: &[u8], length: usize) -> Option<u64> {
    let word = |at: usize| text.get(at..)?.first_chunk().copied().map(u64::from_le_bytes);
    let first = |count: usize| {
        let Some(word) = word(0) else {
            return text[..count].iter().try_fold(0, |number, byte| {
                byte.is_ascii_digit().then(|| number * 10 + u64::from(byte - b'0'))
            });
        };
        // What follows them goes out at one end, and zeros come in at the other.
        let unused = 8 * (8 - count);
        eight_digits(word << unused | (ONES * u64::from(b'0')) & !(u64::MAX << unused))
    };
    match length {
        1..=8 => first(length),
        9..=16 => Some(first(length - 8)? * 100_000_000 + eight_digits(word(length - 8)?)?),
        17..=19 => Some(
            (first(length - 16)? * 100_000_000 + eight_digits(word(length - 16)?)?) * 100_000_000
                + eight_digits(word(length - 8)?)?,
        ),
        _ => None,
    }
}

/// Neighbours are added up in pairs, three times over.
#[inline(always)]
fn eight_digits(word: u64) -> Option<u64> {
    let pairs = ((word & (ONES * 0x0F)).wrapping_mul(10 << 8 | 1) >> 8) & 0x00FF_00FF_00FF_00FF;
    let fours = (pairs.wrapping_mul(100 << 16 | 1) >> 16) & 0x0000_FFFF_0000_FFFF;
    (not_digit(word) == 0).then_some(fours.wrapping_mul(10_000 << 32 | 1) >> 32)
}

/// How many bytes come before the first that `marks` marks, or the length if there is none.
#[inline(always)]
pub(crate) fn run_before(text: &[u8], marks: impl Fn(u64) -> u64) -> usize {
    let (mut at, mut rest) = (0, text);
    while let Some((word, after)) = rest.split_first_chunk() {
        let marked = marks(u64::from_le_bytes(*word));
        if marked != 0 {
            return at + marked.trailing_zeros() as usize / 8;
        }
        (at, rest) = (at + 8, after);
    }
    at + rest.iter().take_while(|&&byte| marks(byte.into()) & 0x80 == 0).count()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_and_places_are_those_found_byte_by_byte() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..20_000 {
            let mut byte = |_| {
                if random.u8(..20) == 0 {
                    b",/:\xFF"[random.usize(..4)]
                } else {
                    random.u8(b'0'..=b'9')
                }
            };
            let mut text = Vec::from_iter((0..90).map(&mut byte));
            text.truncate(random.usize(1..=90));
            let length = random.usize(..=text.len().min(19));
            assert_eq!(
                whole_number(&text, length),
                str::from_utf8(&text[..length]).ok().and_then(|it| it.parse().ok())
            );
            let offset = (text.len() - 1) / 64 * 64;
            let commas = text[offset..]
                .iter()
                .rev()
                .fold(0, |bits, &byte| bits << 1 | u64::from(byte == b','));
            assert_eq!(places_of([b','], &text, offset), [commas]);
        }
    }

    #[test]
    fn runs_end_where_a_search_byte_by_byte_ends_them() {
        let mut rng = fastrand::Rng::with_seed(5);
        for _ in 0..20_000 {
            let byte = |_| if rng.usize(..6) == 0 { rng.u8(..) } else { rng.u8(b'0'..=b'9') };
            let all: Vec<u8> = (0..24).map(byte).collect();
            let text = &all[rng.usize(..=24)..];
            let run = |ends: fn(&u8) -> bool| text.iter().position(ends).unwrap_or(text.len());
            assert_eq!(run_before(text, not_digit), run(|byte| !byte.is_ascii_digit()));
            assert_eq!(run_before(text, |word| equal(word, b'7')), run(|&byte| byte == b'7'));
            assert_eq!(run_before(text, |word| below(word, 0x20)), run(|&byte| byte < 0x20));
        }
    }
}
