//! State that is read from outside, seeded, or changed to a new type.

use highwater::testing::{TestInput, TestJob, TestOutput, TestStorage};
use highwater::{Pipeline, SavedState, Session, Sliding, Tumbling, WindowResult, sources};

use crate::support::{at, push, row, secs, sorted, wait_until, with_deadline};

#[test]
fn a_query_gives_a_keys_open_windows_of_each_kind() {
    let (pipeline, inputs) = (Pipeline::new().workers(3), [(); 3].map(|()| TestInput::new()));
    let keyed =
        |n: usize| pipeline.source(inputs[n].source()).key_by(|time: &i64| time % 2).queryable();
    keyed(0).window(Tumbling::of(secs(10))).aggregate(|a| a.count()).id("tumbling").discard();
    keyed(1)
        .window(Sliding::of(secs(20), secs(10)))
        .aggregate(|a| a.count())
        .id("sliding")
        .discard();
    keyed(2).window(Session::with_gap(secs(5))).aggregate(|a| a.count()).id("session").discard();
    let mut job = TestJob::new(pipeline).unwrap();
    for input in &inputs {
        push(input, [2, 12, 13, 14, 22]);
        input.advance_watermark(at(10));
    }
    for (id, expected) in [
        ("tumbling", &[(10, 20, 2), (20, 30, 1)][..]),
        ("sliding", &[(0, 20, 3), (10, 30, 3), (20, 40, 1)]),
        ("session", &[(12, 19, 2), (22, 27, 1)]),
    ] {
        let windows: Vec<WindowResult<i64, u64>> = job.query(id, 0_i64).unwrap().unwrap();
        assert_eq!(Vec::from_iter(windows.into_iter().map(row)), expected);
    }
    assert!(job.query::<i64, u8>("session", 0).unwrap_err().to_string().contains("with the types"));
    assert!(job.query::<i64, u8>("other", 0).unwrap_err().to_string().contains("no operator"));
}

#[test]
fn threads_read_state_on_disk_and_hear_when_the_job_is_over() {
    with_deadline(|| {
        let (pipeline, (input, source)) =
            (Pipeline::new().workers(2).memory(1_000), sources::push(64));
        let totals = pipeline.source(source).key_by(|n: &u64| n % 500).queryable().running();
        totals.aggregate(|a| a.count()).id("counts").discard();
        let job = pipeline.spawn().unwrap();
        let counts = job.handle().state::<u64, u64>("counts").unwrap();
        input.send_all(0..2_000).unwrap();
        wait_until(|| (0..500).all(|key| counts.get(key) == Ok(Some(4))));
        assert_eq!(counts.clone().get(500), Ok(None));
        job.drain().unwrap();
        assert!(counts.get(1).is_err());
    });
}

#[test]
fn seeds_count_once_and_a_migration_keeps_every_key() {
    let (storage, input, balances) = (TestStorage::new(), TestInput::new(), TestOutput::new());
    let pipeline = |workers| Pipeline::new().workers(workers).checkpoints(storage.checkpoints());
    let keyed = |pipeline: &Pipeline| {
        pipeline.source(input.source().without_time()).id("in").key_by(|key: &u32| *key)
    };
    for workers in [3, 2] {
        let pipeline = pipeline(workers);
        let seeded = keyed(&pipeline).seed((0..100).map(|key| (key, 10 * key)));
        let process = seeded.process(|balance, _, cx| {
            cx.emit(*balance.insert(balance.unwrap_or(0) + 1));
            Ok(())
        });
        process.id("balances").sink(balances.clone());
        input.send(7);
        TestJob::new(pipeline).unwrap().checkpoint().unwrap();
    }
    assert_eq!(balances.take(), [71, 72]);

    // The second start must not convert again.
    for _ in 0..2 {
        let pipeline = pipeline(5);
        let migrated = keyed(&pipeline).migrate_from(0, |old: u32| format!("{old} cents"));
        migrated.process::<()>(|_, _, _| Ok(())).id("balances").discard();
        TestJob::new(pipeline).unwrap().checkpoint().unwrap();
    }
    let (saved, mut all) = (SavedState::open(&storage.checkpoints()).unwrap(), Vec::new());
    assert!(saved.operators().iter().any(|it| it.id == "balances" && it.bytes > 0));
    saved.for_each_value("balances", |key: u32, value: String| all.push((key, value))).unwrap();
    let expected =
        (0..100).map(|key| (key, format!("{} cents", if key == 7 { 72 } else { 10 * key })));
    assert_eq!(sorted(all), Vec::from_iter(expected));
    assert!(saved.for_each_value("balances", |_: u32, _: u32| ()).is_err());
    assert!(saved.for_each_value("other", |_: u32, _: u32| ()).is_err());
}
