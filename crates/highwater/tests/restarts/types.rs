//! State either comes back whole, or the checkpoint or the restart fails.

use std::collections::HashMap;

use highwater::testing::{TestInput, TestJob, TestStorage};
use highwater::{Checkpoints, Data, Error, Pipeline};
use serde::{Deserialize, Serialize};

use crate::support::*;

macro_rules! state {
    ($($item:item)*) => { $(#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)] $item)* };
}

state! {
    struct Old { id: u8, note: Option<u8> }
    struct Removed { id: u8 }
    struct Renamed { id: u8, remark: Option<u8> }
    struct Aliased { id: u8, #[serde(alias = "note")] remark: Option<u8> }
    struct Sparse { id: u8, #[serde(skip_serializing_if = "Option::is_none")] note: Option<u8> }
    struct Nested<T> { all: Vec<HashMap<String, T>> }
    struct Flat<T> { first: u8, #[serde(flatten)] rest: T }
    enum External<T> { It { inner: T } }
    #[serde(tag = "type")]
    enum Internal<T> { It(T) }
    #[serde(tag = "kind", content = "content")]
    enum Adjacent<T> { It(T) }
    #[serde(untagged)]
    enum Untagged<A, B> { A(A), B(B) }
}

fn save<T: Data>(values: impl IntoIterator<Item = T>) -> Result<TestStorage, Error> {
    let (storage, input) = (TestStorage::new(), TestInput::new());
    let pipeline = Pipeline::new().workers(1).checkpoints(storage.checkpoints());
    pipeline.source(input.source()).id("in").sort_by_time(|_| ()).id("held").discard();
    values.into_iter().zip(0..).for_each(|(value, time)| input.send_at(value, at(time)));
    TestJob::new(pipeline)?.checkpoint().map(|()| storage)
}

fn restore<T: Data>(checkpoints: Checkpoints) -> Result<Vec<T>, Error> {
    let pipeline = Pipeline::new().workers(1).checkpoints(checkpoints.discard_state("in"));
    let records = pipeline.source(TestInput::new().source()).id("in");
    let out = output(records.sort_by_time(|_| ()).id("held"));
    TestJob::new(pipeline)?.drain().map(|()| out.take())
}

macro_rules! check_inside {
    ($($wrap:expr),*) => {$({
        let saved = || save([$wrap(Old { id: 1, note: Some(2) })]).unwrap().checkpoints();
        assert_needs_consent(saved(), $wrap(Removed { id: 1 }));
        assert_needs_consent(saved(), $wrap(Renamed { id: 1, remark: None }));
        assert_restores(saved(), $wrap(Aliased { id: 1, remark: Some(2) }));
        let saved = save([$wrap(Old { id: 1, note: None })]).unwrap().checkpoints();
        assert_restores(saved, $wrap(Sparse { id: 1, note: None }));
    })*};
}

#[track_caller]
fn assert_restores<T: Data + PartialEq + std::fmt::Debug>(checkpoints: Checkpoints, expected: T) {
    assert_eq!(restore::<T>(checkpoints).unwrap(), [expected]);
}

#[track_caller]
fn assert_needs_consent<T: Data + PartialEq + std::fmt::Debug>(saved: Checkpoints, expected: T) {
    let error = restore::<T>(saved.clone().discard_field("other")).unwrap_err().to_string();
    assert!(error.contains("\"held\"") && error.contains("discard_field(\"note\")"), "{error}");
    assert_restores(saved.discard_field("note"), expected);
}

#[test]
fn a_field_is_dropped_only_with_consent_wherever_it_is() {
    check_inside!(
        std::convert::identity,
        |it| Nested { all: vec![HashMap::from([("key".into(), External::It { inner: it })])] },
        |rest| Flat { first: 0, rest },
        Internal::It,
        |it| Internal::It(Flat { first: 0, rest: Adjacent::It(it) }),
        Untagged::<u8, _>::B
    );
}

#[track_caller]
fn assert_rare_value_fails<T: Data>(usual: T, rare: T) {
    let many = || std::iter::repeat_n(usual.clone(), 100);
    save(many()).unwrap();
    let values = || many().chain([rare.clone()]).chain(many());
    let in_a_list = [many().collect::<Vec<_>>(), values().collect()];
    let lists = std::iter::repeat_n(vec![usual.clone()], 100).chain(in_a_list);
    for error in [save(values()).err(), save(lists).err()] {
        let error = error.expect("the checkpoint fails").to_string();
        assert!(error.contains("\"held\"") && error.contains("cannot be read back"), "{error}");
    }
}

#[test]
fn a_rare_value_that_cannot_be_read_back_fails_its_checkpoint() {
    state! {
        enum OneWay { Usual, #[serde(skip_deserializing)] Rare }
        #[serde(tag = "type")]
        enum TaggedOneWay { Usual, #[serde(rename(serialize = "Other"))] Rare }
        struct NoDefault { #[serde(skip_serializing_if = "Vec::is_empty")] all: Vec<u8> }
    }
    assert_rare_value_fails(OneWay::Usual, OneWay::Rare);
    assert_rare_value_fails(TaggedOneWay::Usual, TaggedOneWay::Rare);
    assert_rare_value_fails(NoDefault { all: vec![1] }, NoDefault { all: vec![] });
    let flat = |all| Flat { first: 0, rest: NoDefault { all } };
    assert_rare_value_fails(flat(vec![1]), flat(vec![]));
    let wide = |number| Internal::It(HashMap::from([("key".to_owned(), number)]));
    assert_rare_value_fails(wide(None), wide(Some(u128::MAX)));
}

#[test]
fn a_variant_that_would_come_back_as_another_fails_its_checkpoint() {
    assert_rare_value_fails(Untagged::A(1.0_f64), Untagged::B(1_u64));
    assert_rare_value_fails(Untagged::<u8, u64>::B(300), Untagged::B(3));
    let old = Old { id: 1, note: None };
    assert_rare_value_fails(Untagged::A(Removed { id: 1 }), Untagged::B(old));
    let distinct = [Untagged::A(1_u64), Untagged::B(0.5_f64)];
    assert_eq!(
        restore::<Untagged<u64, f64>>(save(distinct.clone()).unwrap().checkpoints()).unwrap(),
        distinct
    );
}
