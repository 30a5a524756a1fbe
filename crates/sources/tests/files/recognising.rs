//! A log is told from another that begins alike, and known again when it comes back.

use std::fs;
use std::sync::{Arc, Mutex};

use tracing::span::{Attributes, Id, Record};
use tracing::{Event, Metadata};

use crate::scene::{Scene, each_way, lines};
use crate::support::append;

const BANNER: &str = "starting\nready\n";

#[test]
fn unseen_rotations_into_a_subdirectory_are_read() {
    for (first, is_gzipped) in [(300, false), (300, true), (0, true)] {
        each_way(|mut scene| {
            scene.write("a.log", &lines(0..first));
            scene.run(1);
            scene.unseen();
            for round in 1..=3 {
                scene.write("a.log", &lines(round * 1_000..round * 1_000 + 100));
                match is_gzipped {
                    true => scene.gzip("a.log", &format!("old/a.log-2026010{round}.gz")),
                    false => scene.rename("a.log", &format!("old/a.log.{}", 4 - round)),
                }
            }
            scene.write("a.log", &lines(400..410));
            scene.assert_each_once();
        });
    }
}

#[test]
fn a_log_that_appears_later_does_not_bring_in_its_rotations_from_before_the_job() {
    let mut scene = Scene::new("*.log", true);
    append(&scene.at("old/b.log.2"), "header\nbefore the job\n");
    let earlier = fs::File::options().write(true).open(scene.at("old/b.log.2")).unwrap();
    earlier.set_modified(std::time::UNIX_EPOCH).unwrap();
    scene.run(1);
    scene.write("b.log", "header\n");
    scene.run(1);
    scene.unseen();
    scene.gzip("b.log", "old/b.log.1.gz");
    scene.write("b.log", "new\n");
    scene.assert_each_once();
}

#[test]
fn the_rotations_of_a_namesake_in_a_subdirectory_are_not_read() {
    let mut scene = Scene::new("a.log", true);
    scene.write("a.log", "one\n");
    scene.run(1);
    scene.unseen();
    append(&scene.at("old/a.log"), "of another service\n");
    append(&scene.at("old/a.log.1"), "and so is this\n");
    scene.assert_each_once();
}

#[test]
fn a_new_log_that_begins_like_the_rotated_one_is_read_whole() {
    for (first, more) in [(0, 0), (0, 50), (300, 0)] {
        each_way(|mut scene| {
            scene.write("a.log", &(BANNER.to_owned() + &lines(0..first)));
            scene.run(1);
            scene.unseen();
            scene.rename("a.log", "a.log.1");
            scene.write("a.log", &(BANNER.to_owned() + &lines(1_000..1_000 + more)));
            scene.assert_each_once();
        });
    }
}

#[test]
fn a_line_that_is_the_same_in_each_rotation_is_read_each_time() {
    each_way(|mut scene| {
        for round in 0..4 {
            scene.write("a.log", "backup ok\n");
            scene.run(1);
            scene.unseen();
            if round > 0 {
                scene.remove("a.log.1");
            }
            scene.rename("a.log", "a.log.1");
        }
        scene.assert_each_once();
    });
}

#[test]
fn a_new_file_that_begins_like_a_short_deleted_one_is_read_whole() {
    for (name, seconds, is_down) in [("tue", 0, false), ("tue", 0, true), ("mon", 1, false)] {
        let mut scene = Scene::new("", is_down);
        scene.write("mon", "item,qty\ntea,1\n");
        scene.run(1);
        scene.unseen();
        scene.remove("mon");
        (0..seconds).for_each(|_| scene.run(1));
        scene.write(name, "item,qty\ntea,1\njam,2\n");
        scene.assert_each_once();
    }
}

#[test]
fn a_longer_copy_may_take_its_time_to_replace_a_log() {
    for (copy, first, seconds) in [("a.log.tmp", 300, 90), ("x7", 300, 4), ("a.log.tmp", 3, 30)] {
        each_way(|mut scene| {
            scene.write("a.log", &lines(0..first));
            scene.run(1);
            scene.copy("a.log", copy);
            scene.write(copy, &lines(300..400));
            scene.run(seconds);
            scene.unseen();
            scene.run(1);
            scene.rename(copy, "a.log");
            scene.assert_each_once();
        });
    }
}

#[test]
fn a_rewrite_in_place_may_stall() {
    for cut in [0, 500, 2_000, 6_000] {
        each_way(|mut scene| {
            scene.write("a.log", &lines(0..300));
            scene.run(1);
            fs::write(scene.at("a.log"), &lines(0..300)[..cut]).unwrap();
            scene.run(30);
            scene.unseen();
            append(&scene.at("a.log"), &lines(0..300)[cut..]);
            scene.write("a.log", &lines(300..400));
            scene.assert_each_once();
        });
    }
}

#[test]
fn a_restart_during_a_rewrite_in_place_repeats_nothing() {
    for (count, cut) in [(300, 70), (300, 500), (300, 2_000), (300, 6_000), (20, 300)] {
        each_way(|mut scene| {
            scene.write("a.log", &lines(0..count));
            scene.run(1);
            scene.unseen();
            for end in [cut, cut + 100] {
                fs::write(scene.at("a.log"), &lines(0..count)[..end]).unwrap();
                scene.run(5);
                scene.stop();
                scene.run(5);
            }
            append(&scene.at("a.log"), &lines(0..count)[cut + 100..]);
            scene.write("a.log", &lines(300..400));
            scene.assert_each_once();
        });
    }
}

#[test]
fn a_drain_during_a_rewrite_in_place_repeats_nothing() {
    for cut in [500, 6_000] {
        each_way(|mut scene| {
            // Only a short file can be compared with the log, and only a running job saw all of that.
            let gaps = u64::from(cut > 4_096 || scene.is_down);
            scene.write("a.log", &lines(0..300));
            scene.run(1);
            scene.unseen();
            fs::write(scene.at("a.log"), &lines(0..300)[..cut]).unwrap();
            scene.run(1);
            assert_eq!(scene.drain(), (300, gaps), "cut at {cut}");
        });
    }
}

#[test]
fn a_log_begun_anew_while_the_job_is_down_is_a_gap_even_if_it_begins_alike() {
    for start in ["header\n", BANNER] {
        let mut scene = Scene::new("a.log", true);
        scene.write("a.log", &(start.to_owned() + &lines(0..300)));
        scene.run(1);
        scene.unseen();
        fs::write(scene.at("a.log"), start).unwrap();
        scene.run(10);
        scene.write("a.log", &lines(400..410));
        scene.run(10);
        assert_eq!(scene.drain(), (2 * start.lines().count() + 310, 1), "{start:?}");
    }
}

#[test]
fn a_log_that_comes_back_is_read_on() {
    for (first, is_copy) in [(1, false), (300, false), (300, true)] {
        each_way(|mut scene| {
            scene.write("a.log", &lines(0..first));
            scene.run(1);
            scene.unseen();
            scene.rename("a.log", "../away");
            scene.run(600);
            scene.unseen();
            if is_copy {
                scene.copy("../away", "a.log")
            } else {
                scene.rename("../away", "a.log")
            }
            scene.write("a.log", &lines(300..310));
            scene.assert_each_once();
        });
    }
}

#[test]
fn lines_that_may_be_only_in_an_unreadable_archive_are_a_gap() {
    for archive in ["a.log.1.xz", "old/a.log.1.xz"] {
        each_way(|mut scene| {
            scene.write("a.log", &lines(0..300));
            scene.run(1);
            scene.unseen();
            scene.write("a.log", &lines(300..400));
            scene.xz("a.log", archive);
            fs::write(scene.at("a.log"), "new\n").unwrap();
            assert_eq!(scene.gaps(), 1);
        });
    }
}

#[test]
fn a_log_that_came_and_went_into_an_unreadable_archive_is_a_gap() {
    let mut scene = Scene::new("a.log", true);
    scene.run(1);
    scene.unseen();
    scene.write("a.log", &lines(0..300));
    scene.xz("a.log", "a.log.1.xz");
    scene.remove("a.log");
    assert_eq!(scene.gaps(), 1);
}

#[test]
fn a_live_log_that_gave_way_to_another_while_the_job_was_down_is_a_gap() {
    let mut scene = Scene::new("a.log", true);
    scene.write("a.log", &lines(0..300));
    scene.run(1);
    scene.unseen();
    scene.rename("a.log", "../away");
    scene.write("a.log", "new\n");
    assert_eq!(scene.gaps(), 1);
}

#[test]
fn a_rotation_that_was_read_leaves_no_gap_when_it_is_packed_or_deleted() {
    for is_packed in [false, true] {
        each_way(|mut scene| {
            scene.write("a.log", &lines(0..300));
            scene.run(1);
            scene.rename("a.log", "a.log.1");
            scene.write("a.log", "new\n");
            scene.run(10);
            scene.unseen();
            if is_packed {
                scene.xz("a.log.1", "a.log.2.xz");
            }
            scene.remove("a.log.1");
            scene.assert_each_once();
        });
    }
}

#[test]
fn a_log_that_was_read_to_its_end_through_its_descriptor_leaves_no_gap() {
    let mut scene = Scene::new("a.log", false);
    scene.write("a.log", &lines(0..300));
    scene.run(1);
    scene.write("a.log", &lines(300..400));
    scene.xz("a.log", "a.log.1.xz");
    scene.remove("a.log");
    scene.write("a.log", "new\n");
    scene.assert_each_once();
}

#[derive(Clone, Default)]
struct Messages(Arc<Mutex<Vec<String>>>);

impl tracing::Subscriber for Messages {
    fn enabled(&self, what: &Metadata<'_>) -> bool {
        *what.level() == tracing::Level::WARN
    }
    fn event(&self, event: &Event<'_>) {
        event.record(&mut |_: &tracing::field::Field, value: &dyn std::fmt::Debug| {
            self.0.lock().unwrap().push(format!("{value:?}"));
        });
    }
    fn new_span(&self, _: &Attributes<'_>) -> Id {
        Id::from_u64(1)
    }
    fn record(&self, _: &Id, _: &Record<'_>) {}
    fn record_follows_from(&self, _: &Id, _: &Id) {}
    fn enter(&self, _: &Id) {}
    fn exit(&self, _: &Id) {}
}

#[test]
fn a_file_that_is_skipped_as_a_copy_gets_one_warning() {
    let messages = Messages::default();
    tracing::subscriber::set_global_default(messages.clone()).unwrap();
    let mut scene = Scene::new("", false);
    scene.write("first", BANNER);
    scene.run(1);
    scene.copy("first", "second");
    scene.copy("first", "first.1");
    scene.run(10);
    let [first, second] = ["first", "second"].map(|name| scene.at(name).display().to_string());
    let mut said = messages.0.lock().unwrap().clone();
    said.retain(|it| it.contains(&first));
    assert!(matches!(&said[..], [it] if it.contains(&second)), "{said:?}");
}

#[test]
fn a_sibling_that_is_rotated_with_the_log_is_not_read() {
    for is_down in [false, true] {
        let mut scene = Scene::new("a.log", is_down);
        scene.write("a.log", &lines(0..5));
        append(&scene.at("a-2.log"), lines(100..105));
        scene.run(1);
        scene.unseen();
        scene.rename("a.log", "a.log.1");
        scene.rename("a-2.log", "a-2.log.1");
        scene.write("a.log", &lines(5..10));
        append(&scene.at("a-2.log"), lines(105..110));
        scene.assert_each_once();
    }
}

#[test]
fn unseen_rotations_are_read_however_their_date_is_spelled() {
    for name in ["a.log.2024-03-0#T17:30:00Z", "a__2024-03-0#_17-30-00.log", "a.log.0#Mar2024"] {
        let mut scene = Scene::new("a.log", true);
        scene.write("a.log", &lines(0..5));
        scene.run(1);
        scene.unseen();
        for day in 1..4 {
            scene.rename("a.log", &name.replace('#', &day.to_string()));
            scene.write("a.log", &lines(5 * day..5 * day + 5));
        }
        scene.assert_each_once();
    }
}

#[test]
fn a_last_line_without_its_end_is_a_gap_at_a_drain() {
    let mut scene = Scene::new("", false);
    scene.write("a.log", "whole\nhal");
    scene.run(30);
    assert_eq!(scene.drain(), (1, 1));
}
