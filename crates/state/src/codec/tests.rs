//! What survives a checkpoint and the wire, and what is refused.

use std::collections::BTreeMap;
use std::fmt::Debug;
use std::net::IpAddr;

use highwater_time::{Timestamp, Watermark};
use serde::de::{DeserializeOwned, IgnoredAny};
use serde::ser::{SerializeSeq, SerializeStruct};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_bytes::ByteBuf;
use serde_json::{Value, json};

use super::wire::{decode_batch, decode_value, encode_batch, encode_value};
use super::{MAX_DEPTH, decode, encode};

fn bytes_of(value: &impl Serialize) -> Vec<u8> {
    let mut bytes = Vec::new();
    encode(value, &mut bytes).unwrap();
    bytes
}

fn read_as<T: DeserializeOwned>(value: &impl Serialize) -> Result<T, String> {
    let bytes = [bytes_of(value), vec![42]].concat();
    let mut rest = bytes.as_slice();
    let read = decode(&mut rest).map_err(|error| error.to_string())?;
    assert_eq!(rest, [42]);
    Ok(read)
}

trait State: Serialize + DeserializeOwned + Clone + Debug + PartialEq {}
impl<T: Serialize + DeserializeOwned + Clone + Debug + PartialEq> State for T {}

fn sent_as<T: DeserializeOwned>(value: &impl Serialize) -> Result<T, String> {
    let mut bytes = vec![41];
    encode_value(value, &mut bytes).unwrap();
    bytes.push(42);
    let mut rest = &bytes[1..];
    let read = decode_value(&mut rest).map_err(|error| error.to_string())?;
    assert_eq!(rest, [42]);
    Ok(read)
}

#[track_caller]
fn survives<T: State>(value: T) {
    assert_eq!(sent_as(&value).as_ref(), Ok(&value));
    assert_eq!(read_as(&value), Ok(value));
}

macro_rules! state {
    ($($item:item)*) => { $(#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)] $item)* };
}

state! {
    struct Unit;
    struct Newtype<T>(T);
    struct Field<T> { value: T }
    struct Flat<T> { first: u8, #[serde(flatten)] rest: T }
    enum External<T> { Unit, Newtype(T), Tuple(T, u8), Struct { value: T } }
    #[serde(tag = "type")]
    enum Internal<T> { Unit, Struct { value: T } }
    #[serde(tag = "type", content = "content")]
    enum Adjacent<T> { Unit, Newtype(T) }
    #[serde(untagged)]
    enum Untagged<T> { Number(u8), Struct { value: T }, Unit }
    struct Link(Option<Box<Link>>);
}

/// Alone, and in each of the places where serde reads a value in another way.
#[track_caller]
fn survives_anywhere<T: State>(value: T) {
    let value = || value.clone();
    survives(value());
    survives((Some(value()), vec![value()], Newtype(value()), BTreeMap::from([((1, 2), value())])));
    survives([External::Newtype(value()), External::Tuple(value(), 1)]);
    survives(External::Struct { value: value() });
    survives(Flat { first: 1, rest: Field { value: value() } });
    survives(Internal::Struct { value: value() });
    survives(Adjacent::Newtype(value()));
    survives(Untagged::Struct { value: value() });
    assert_eq!(read_as(&(value(), 7)), Ok((IgnoredAny, 7)));
    assert_eq!(sent_as(&(value(), 7)), Ok((IgnoredAny, 7)));
}

#[test]
fn every_kind_of_enum_survives() {
    survives_anywhere([External::Unit, External::Newtype(1), External::Tuple(2, 3)]);
    survives_anywhere([Internal::Unit, Internal::Struct { value: External::Struct { value: 1 } }]);
    survives_anywhere([Adjacent::Unit, Adjacent::Newtype('é')]);
    survives_anywhere([Untagged::Number(1), Untagged::Struct { value: -1 }, Untagged::Unit]);
}

#[test]
fn some_of_nothing_stays_some() {
    survives_anywhere([None, Some(None), Some(Some(None)), Some(Some(Some(0)))]);
    survives_anywhere([None, Some(())]);
    survives_anywhere([None, Some(Unit)]);
    survives_anywhere([None, Some(Newtype(None)), Some(Newtype(Some(())))]);
    survives_anywhere([None, Some(Value::Null)]);
    survives_anywhere([None, Some(Untagged::<u8>::Unit)]);
    survives(BTreeMap::from([(None, 1), (Some(None), 2), (Some(Some(0)), 3)]));
}

#[test]
fn json_values_and_types_with_a_text_form_survive() {
    survives_anywhere(json!({"a": [1, -1, 0.1, 1.0, u64::MAX, null, true], "b": {"c": "d"}}));
    survives_anywhere(["10.0.0.1", "::1"].map(|text| text.parse::<IpAddr>().unwrap()));
}

#[test]
fn flattened_maps_of_any_size_survive() {
    for size in [0, 14, 15, 70_000] {
        let rest: BTreeMap<_, _> = (0..size).map(|n| (n.to_string(), n)).collect();
        survives((Flat { first: 1, rest }, "next".to_owned()));
    }
}

#[test]
fn skipped_fields_survive() {
    state! {
        struct Sparse {
            #[serde(default, skip_serializing_if = "Option::is_none")]
            first: Option<Option<u8>>,
            last: u8,
        }
    }
    survives_anywhere([None, Some(None), Some(Some(1))].map(|first| Sparse { first, last: 2 }));
}

#[test]
fn floats_keep_every_bit() {
    for value in [f64::NAN, -f64::NAN, f64::from_bits(0x7ff8_0000_0000_0123), -0.0, f64::INFINITY] {
        let flat = Flat { first: 1, rest: Field { value } };
        assert_eq!(read_as::<f64>(&value).unwrap().to_bits(), value.to_bits());
        assert_eq!(
            read_as::<Flat<Field<f64>>>(&flat).unwrap().rest.value.to_bits(),
            value.to_bits()
        );
    }
    assert_eq!(read_as::<f32>(&f32::NAN).unwrap().to_bits(), f32::NAN.to_bits());
}

#[test]
fn integers_of_every_width_survive() {
    for power in (0..127).map(|bits| 1_i128 << bits) {
        survives([power - 1, power, -power, -power - 1]);
        survives([power as u128 * 2, power as u128 * 2 - 1]);
    }
    survives((i128::MIN, i128::MAX, u128::MAX));
}

#[test]
fn wide_integers_that_serde_buffers_survive_or_are_refused() {
    for value in [1, i128::MIN] {
        let flat = Flat { first: 1, rest: Field { value } };
        match read_as::<Flat<Field<i128>>>(&flat) {
            Ok(read) => assert_eq!(read, flat),
            Err(error) => assert!(error.contains("i128"), "{error}"),
        }
    }
}

#[test]
fn types_can_be_edited() {
    state! {
        struct Old { a: u8, gone: Vec<Option<()>>, b: u8, kind: External<u8> }
        enum Kind { Inserted, Newtype(u8) }
        struct New { b: Option<u8>, #[serde(default)] added: u8, a: i128, kind: Kind }
    }
    let old = Old { a: 1, gone: vec![Some(())], b: 2, kind: External::Newtype(3) };
    assert_eq!(read_as(&old), Ok(New { b: Some(2), added: 0, a: 1, kind: Kind::Newtype(3) }));
}

#[test]
fn an_edit_that_does_not_fit_is_refused() {
    assert_eq!(read_as::<Field<u8>>(&json!({})).unwrap_err(), "missing field `value`");
    assert_eq!(read_as::<(u8, u8)>(&(1, 2, 3)).unwrap_err(), "found 3 items, expected 2");
    assert!(read_as::<u8>(&256).unwrap_err().contains("256"));
    assert!(read_as::<External<u8>>(&"Gone").unwrap_err().contains("unknown variant `Gone`"));
    assert!(read_as::<Option<u8>>(&Some(None::<u8>)).is_err());
}

#[test]
fn a_number_is_read_as_a_float_only_if_that_keeps_its_value() {
    fn fits<New: State>(old: impl Serialize + Copy) -> bool {
        fn restores<T: State>(old: &impl Serialize) -> bool {
            let outcome = crate::plumbing::take::<T>(&mut &bytes_of(old)[..], &[]);
            outcome.inspect_err(|it| assert!(it.to_string().contains("rounded"), "{it}")).is_ok()
        }
        let (fits, flat) = (restores::<New>(&old), Flat { first: 1, rest: Field { value: old } });
        assert_eq!(restores::<Flat<Field<New>>>(&flat), fits);
        fits
    }
    assert!(![16_777_217.25, 0.1, 1e300, 1e-300].into_iter().any(fits::<f32>));
    assert!([1.5, -0.0, f64::INFINITY, f64::NAN].into_iter().all(fits::<f32>));
    assert!(!fits::<f32>(16_777_217) && !fits::<f64>(u64::MAX) && !fits::<f64>(-i64::MAX));
    assert!(fits::<f32>(16_777_216) && fits::<f64>(i64::MIN) && fits::<f64>(0.1_f32));
}

#[test]
fn a_wrong_promise_of_length_is_corrected() {
    struct Promises(usize);
    impl Serialize for Promises {
        fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
            let mut items = serializer.serialize_seq(Some(self.0))?;
            items.serialize_element(&7)?;
            items.end()
        }
    }
    assert_eq!(read_as(&[0, 2, 100_000].map(Promises)), Ok([[7]; 3]));
}

#[test]
fn whatever_depth_can_be_written_can_be_read() {
    fn deepest<T: State>(mut value: T, wrap: fn(T) -> T) -> usize {
        for levels in 0.. {
            let mut bytes = vec![42];
            if let Err(error) = encode(&value, &mut bytes) {
                assert_eq!(error.to_string(), "a value is nested more than 256 levels deep");
                assert_eq!(bytes, [42]);
                assert!(encode_value(&value, &mut bytes).is_err() && bytes == [42]);
                return levels - 1;
            }
            survives(value.clone());
            value = wrap(value);
        }
        unreachable!()
    }
    state! {
        struct Tree(External<Box<Tree>>);
        struct Tagged(Internal<Box<Tagged>>);
    }
    assert_eq!(deepest(json!(1), |inner| Value::Array(vec![inner])), MAX_DEPTH);
    assert_eq!(deepest(json!(1), |inner| Value::from_iter([("a", inner)])), MAX_DEPTH);
    assert_eq!(deepest(Link(None), |inner| Link(Some(inner.into()))), MAX_DEPTH);
    let leaf = || Tree(External::Unit);
    assert_eq!(deepest(leaf(), |inner| Tree(External::Newtype(inner.into()))), MAX_DEPTH);
    assert_eq!(deepest(leaf(), |it| Tree(External::Struct { value: it.into() })), MAX_DEPTH / 2);
    let wrap = |inner: Tagged| Tagged(Internal::Struct { value: inner.into() });
    assert_eq!(deepest(Tagged(Internal::Unit), wrap), MAX_DEPTH - 1);
    survives(vec![Some(External::Struct { value: External::Newtype([1]) }); 10 * MAX_DEPTH]);
}

#[test]
fn bad_bytes_are_an_error() {
    for marker in [0x91, 0x81, 0xc1] {
        let error = decode::<IgnoredAny>(&mut &vec![marker; 1_000_000][..]).unwrap_err();
        assert!(error.to_string().contains("levels deep"), "{error}");
    }
    assert!(read_as::<Link>(&1).unwrap_err().contains("levels deep"));
    assert!(decode::<Vec<u64>>(&mut &[0xdd, 0xff, 0xff, 0xff, 0xff][..]).is_err());
    let whole = bytes_of(&(json!({"a": [1.5, -300, "text"]}), u128::MAX, Some(())));
    for length in 0..whole.len() {
        assert!(decode::<IgnoredAny>(&mut &whole[..length]).is_err());
    }
}

#[test]
fn ordinary_values_are_plain_messagepack() {
    fn agrees(value: impl State) {
        assert_eq!(bytes_of(&value), rmp_serde::to_vec_named(&value).unwrap());
        survives(value);
    }
    for power in (0..63).map(|bits| 1_i64 << bits) {
        agrees([power - 1, power, -power, -power - 1]);
    }
    for length in [0, 15, 16, 31, 32, 255, 256, 65_535, 65_536] {
        agrees(("x".repeat(length), ByteBuf::from(vec![1; length]), vec![true; length]));
        agrees((0..length).zip(0..length).collect::<BTreeMap<_, _>>());
    }
    agrees((1.5_f32, 1.5, u64::MAX, (), None::<u8>, Some(false), Field { value: 'c' }));
    agrees([External::Unit, External::Newtype(1), External::Struct { value: 2 }]);
}

#[test]
fn the_additions_to_messagepack_keep_their_bytes() {
    assert_eq!(bytes_of(&Some(Some(()))), [0xc1, 0xc1, 0xc0]);
    assert_eq!(bytes_of(&u128::MAX), [&[0xd8, 1][..], &[0xff; 16]].concat());
    assert_eq!(bytes_of(&i128::MIN), [&[0xd8, 2, 0x80][..], &[0; 15]].concat());
}

#[test]
fn timestamps_are_bytes_and_survive_as_text_too() {
    let bytes = [0xc4, 8, 0, 0, 0, 0, 0, 0, 0, 0];
    let time = Timestamp::EPOCH;
    assert!(bytes_of(&vec![time]).ends_with(&bytes) && bytes_of(&Some(time)) == bytes);
    assert!(bytes_of(&Watermark::at(time)).ends_with(&bytes));
    for time in [Timestamp::MIN, time, Timestamp::MAX] {
        survives_anywhere((time, IpAddr::from([10, 0, 0, 1])));
        survives_anywhere(Box::new(time));
    }
}

fn batch_bytes<T: Serialize>(batch: &[(Timestamp, T)]) -> Vec<u8> {
    let mut bytes = Vec::new();
    encode_batch(batch, &mut bytes).unwrap();
    bytes
}

fn batch_from<T: DeserializeOwned>(bytes: &[u8]) -> Result<Vec<(Timestamp, T)>, String> {
    let mut batch = Vec::new();
    decode_batch(bytes, &mut batch).map_err(|error| error.to_string())?;
    Ok(batch)
}

#[test]
fn a_batch_keeps_its_times_however_far_apart() {
    let near = [0, 1, -1, 64, -64].map(Timestamp::from_nanos);
    let times = [Timestamp::MAX, Timestamp::MIN, Timestamp::MAX].into_iter().chain(near);
    let batch: Vec<_> = times.map(|time| (time, ())).collect();
    for batch in [&batch[..], &[]] {
        assert_eq!(batch_from(&batch_bytes(batch)).as_deref(), Ok(batch));
    }
}

#[test]
fn a_batch_has_each_name_and_its_time_once() {
    let record =
        (Timestamp::MAX, Field { value: External::Struct { value: External::<u8>::Unit } });
    let [few, more] = [10, 11].map(|count| batch_bytes(&vec![record.clone(); count]).len());
    // A step in time, and four shapes.
    assert_eq!(more - few, 1 + 4 * 2);
}

#[test]
fn a_message_may_have_any_number_of_name_table() {
    struct Subset(u16);
    const NAMES: [&str; 10] = ["a", "b", "c", "d", "e", "f", "g", "h", "i", "j"];
    impl Serialize for Subset {
        fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
            let mut fields = serializer.serialize_struct("Subset", 0)?;
            for bit in (0..NAMES.len()).filter(|bit| self.0 >> bit & 1 == 1) {
                fields.serialize_field(NAMES[bit], &bit)?;
            }
            fields.end()
        }
    }
    let subsets: Vec<_> = (0..2048).map(|bits| Field { value: Subset(bits) }).collect();
    let late = [External::Unit, External::Newtype(1), External::Struct { value: 2 }];
    let sent = sent_as::<(Value, [External<u8>; 3])>(&(&subsets, &late));
    assert_eq!(sent, Ok((json!(subsets), late)));
}

#[test]
fn the_wire_matches_fields_by_name() {
    state! {
        struct Crossed {
            #[serde(rename(serialize = "b"))] a: u8,
            #[serde(rename(serialize = "a"))] b: u8,
            #[serde(skip_deserializing)] unread: u8,
        }
    }
    assert_eq!(sent_as(&Crossed { a: 1, b: 2, unread: 3 }), Ok(Crossed { a: 2, b: 1, unread: 0 }));
}

#[test]
fn bytes_that_a_type_leaves_unread_on_the_wire_are_an_error() {
    #[derive(Debug)]
    struct ReadsNothing;
    impl<'de> Deserialize<'de> for ReadsNothing {
        fn deserialize<D: Deserializer<'de>>(_: D) -> Result<Self, D::Error> {
            Ok(Self)
        }
    }
    let error = batch_from::<ReadsNothing>(&batch_bytes(&[(Timestamp::EPOCH, 1); 2])).unwrap_err();
    assert_eq!(error, "2 bytes were sent but not read");
}

#[test]
fn a_damaged_batch_is_an_error_and_never_a_panic() {
    type Record = Field<(External<i128>, External<u8>, Option<Option<u64>>, Value)>;
    let value = (External::Tuple(i128::MIN, 1), External::Unit, Some(None), json!({"a": [300]}));
    let whole = batch_bytes::<Record>(&vec![(Timestamp::MAX, Field { value }); 3]);
    assert_eq!(batch_from::<Record>(&whole).unwrap().len(), 3);
    for length in 1..whole.len() {
        assert!(batch_from::<Record>(&whole[..length]).is_err(), "{length}");
    }
    assert!(batch_from::<Record>(&[&whole[..], &[0]].concat()).is_err());

    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..5_000 {
        let junk: Vec<_> = (0..random.usize(1..40)).map(|_| random.u8(..)).collect();
        assert!(batch_from::<Record>(&junk).is_err());
    }
    // TCP guards the bytes, so a changed one need not be noticed. It must only not panic.
    for (place, byte) in (0..whole.len()).flat_map(|place| (0..=255).map(move |it| (place, it))) {
        let mut changed = whole.clone();
        changed[place] = byte;
        let _ = (batch_from::<Record>(&changed), batch_from::<IgnoredAny>(&changed));
    }
}

#[test]
fn a_checkpoint_has_no_name_table() {
    let error = decode::<Field<u8>>(&mut &[0xd4, 0, 1][..]).unwrap_err();
    assert_eq!(error.to_string(), "no value begins with 0xd4");
}
