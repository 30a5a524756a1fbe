//! The first byte of each kind of value. A short kind holds its length in the byte's low bits.

pub const MAX_SHORT_UINT: u8 = 0x7f;
pub const SHORT_MAP: u8 = 0x80;
pub const LAST_SHORT_MAP: u8 = 0x8f;
pub const SHORT_ARRAY: u8 = 0x90;
pub const LAST_SHORT_ARRAY: u8 = 0x9f;
pub const SHORT_STR: u8 = 0xa0;
pub const LAST_SHORT_STR: u8 = 0xbf;
pub const NIL: u8 = 0xc0;
/// Unused in MessagePack. Here it is a `Some` around a value that begins with `NIL` or `SOME`.
pub const SOME: u8 = 0xc1;
pub const FALSE: u8 = 0xc2;
pub const TRUE: u8 = 0xc3;
pub const BIN8: u8 = 0xc4;
pub const BIN16: u8 = 0xc5;
pub const BIN32: u8 = 0xc6;
pub const F32: u8 = 0xca;
pub const F64: u8 = 0xcb;
pub const U8: u8 = 0xcc;
pub const U16: u8 = 0xcd;
pub const U32: u8 = 0xce;
pub const U64: u8 = 0xcf;
pub const I8: u8 = 0xd0;
pub const I16: u8 = 0xd1;
pub const I32: u8 = 0xd2;
pub const I64: u8 = 0xd3;
/// Followed by one of the two types below, and 16 bytes.
pub const EXT_16_BYTES: u8 = 0xd8;
pub const STR8: u8 = 0xd9;
pub const STR16: u8 = 0xda;
pub const STR32: u8 = 0xdb;
pub const ARRAY16: u8 = 0xdc;
pub const ARRAY32: u8 = 0xdd;
pub const MAP16: u8 = 0xde;
pub const MAP32: u8 = 0xdf;
pub const MIN_SHORT_INT: u8 = 0xe0;

pub const TYPE_U128: u8 = 1;
pub const TYPE_I128: u8 = 2;

// Extensions in MessagePack. On the wire each is followed by the number of a shape, and the second of
// each pair has it in four bytes instead of one.
/// A map. Only its values follow, since its keys are the shape's names.
pub const SHAPED8: u8 = 0xd4;
pub const SHAPED32: u8 = 0xd5;
/// A string, which is the shape's one name.
pub const NAME8: u8 = 0xd6;
pub const NAME32: u8 = 0xd7;
