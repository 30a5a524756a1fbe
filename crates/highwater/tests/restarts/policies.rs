//! Which watermark policy may follow which.

use highwater::testing::{TestInput, TestJob, TestStorage};
use highwater::{Error, Pipeline, Watermark, WatermarkStrategy};

use crate::support::*;

type Strategy = WatermarkStrategy<i64>;

fn lag(seconds: u64) -> Strategy {
    Strategy::bounded_out_of_orderness(secs(seconds))
}

/// Runs each strategy in turn over one record, at 100, 200 and so on. Returns the last watermark.
fn in_turn(is_mid_stream: bool, strategies: &[Strategy]) -> Result<Option<Watermark>, Error> {
    let (storage, input, mut watermark) = (TestStorage::new(), TestInput::new(), None);
    for (strategy, run) in strategies.iter().cloned().zip(1..) {
        let pipeline = Pipeline::new().workers(1).checkpoints(storage.checkpoints());
        let records = pipeline.source(input.source()).id("in");
        let out = output(match is_mid_stream {
            true => records.reassign_watermarks(strategy).id("time"),
            false => records.watermarks(strategy),
        });
        push(&input, [100 * run]);
        TestJob::new(pipeline)?.checkpoint()?;
        watermark = out.watermark();
    }
    Ok(watermark)
}

#[test]
fn another_kind_of_policy_is_refused_even_if_the_state_fits() {
    for is_mid_stream in [false, true] {
        let error = in_turn(is_mid_stream, &[lag(5), Strategy::limited_delay(secs(5))]);
        let error = error.unwrap_err().to_string();
        let words = ["`bounded_out_of_orderness`", "`limited_delay`", "none()"];
        assert!(words.iter().all(|word| error.contains(word)), "{error}");
    }
}

#[test]
fn settings_and_guards_may_change_and_none_may_come_between_any_two() {
    for is_mid_stream in [false, true] {
        let run = |strategies: &[Strategy]| in_turn(is_mid_stream, strategies).unwrap();
        assert_eq!(run(&[lag(5), lag(7).with_outliers(1), lag(9)]), mark(291));
        assert_eq!(run(&[Strategy::none(), lag(5)]), mark(195));
        assert_eq!(run(&[lag(5), Strategy::none(), Strategy::monotonous()]), mark(300));
    }
}

#[test]
fn a_policy_in_mid_stream_keeps_its_state() {
    assert_eq!(
        in_turn(true, &[lag(5).with_outliers(1), lag(5).with_outliers(1)]).unwrap(),
        mark(95)
    );
}
