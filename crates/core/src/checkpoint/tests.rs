//! The store on real files.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{fs, io};

use tempfile::{TempDir, tempdir};

use super::disk::RealDisk;
use super::{Checkpoint, Checkpoints, Directory, Disk, Part, Store};
use crate::observe::Totals;

fn checkpoint(number: u64) -> Checkpoint {
    let chunks = vec![vec![7, 8], Vec::new()];
    let part = Part {
        id: "id".into(),
        kind: "k".into(),
        descriptor: "é".into(),
        chunks,
        ..Part::default()
    };
    let totals = Totals { read: 2, late: 3, unreadable: 4, written: 5, ..Totals::default() };
    Checkpoint { number, totals, parts: vec![part] }
}

fn write(config: &Checkpoints, count: usize) {
    let (mut store, _) = Store::open(config).unwrap();
    (0..count).for_each(|_| store.write(&checkpoint(store.next_number)).unwrap());
}

fn directory_with(count: usize) -> (TempDir, Checkpoints) {
    let directory = tempdir().unwrap();
    let config = Checkpoints::new(directory.path());
    write(&config, count);
    (directory, config)
}

fn file(config: &Checkpoints, number: u64) -> PathBuf {
    config.directory.join(format!("checkpoint-{number:010}.hw"))
}

fn names(directory: impl AsRef<Path>) -> Vec<String> {
    let entries = fs::read_dir(directory).unwrap();
    let mut names: Vec<_> =
        entries.map(|e| e.unwrap().file_name().into_string().unwrap()).collect();
    names.sort();
    names
}

fn latest(config: &Checkpoints) -> Option<Checkpoint> {
    Store::open(config).unwrap().1
}

#[track_caller]
fn assert_refused(config: &Checkpoints, words: &[&str]) {
    let error = Store::open(config).err().expect("it should be refused").to_string();
    assert!(words.iter().all(|word| error.contains(word)), "{error}");
}

fn with_checksum(bytes: Vec<u8>) -> Vec<u8> {
    let sum = crc32fast::hash(&bytes).to_le_bytes();
    [&bytes[..], &sum].concat()
}

fn preamble(version: u32) -> Vec<u8> {
    with_checksum([&b"HIGHWATR"[..], &version.to_le_bytes()].concat())
}

#[test]
fn a_new_directory_is_created_and_restores_what_was_written() {
    let parent = tempdir().unwrap();
    let config = Checkpoints::new(parent.path().join("a/b"));
    assert_eq!(latest(&config), None);
    let mut large = checkpoint(1);
    large.parts[0].chunks.push((0..100_000).map(|n| n as u8).collect());
    Store::open(&config).unwrap().0.write(&large).unwrap();
    assert_eq!(latest(&config), Some(large));
}

#[test]
fn formats_1_and_2_are_as_documented() {
    let (_directory, config) = directory_with(1);
    let integer = |n: u64| n.to_le_bytes().to_vec();
    let sized = |bytes: &[u8]| [&integer(bytes.len() as u64), bytes].concat();
    let head = [1, 2, 3, 4, 5, 1].map(integer).concat();
    let names = ["id", "k", "é"].map(|text| sized(text.as_bytes())).concat();
    let body = [head, names, integer(2), sized(&[7, 8]), sized(&[])].concat();
    let second = with_checksum([body.clone(), integer(0)].concat());
    assert_eq!(fs::read(file(&config, 1)).unwrap(), [preamble(2), second].concat());
    fs::write(file(&config, 1), [preamble(1), with_checksum(body)].concat()).unwrap();
    assert_eq!(latest(&config), Some(checkpoint(1)));
}

#[test]
fn only_old_checkpoints_and_torn_writes_are_removed() {
    let (directory, config) = directory_with(4);
    assert_eq!(names(&directory).len(), 3 + 1);
    let foreign = ["checkpoint-0000000009.hw.bak", "checkpoint-9.hw", "notes.partial"];
    for name in foreign.iter().chain(&["checkpoint-0000000007.hw.partial"]) {
        fs::write(directory.path().join(name), "x").unwrap();
    }
    write(&config.keep(2), 1);
    let mut expected = vec!["checkpoint-0000000004.hw", "checkpoint-0000000005.hw", "lock"];
    expected.extend(foreign);
    expected.sort();
    assert_eq!(names(&directory), expected);
}

#[test]
fn a_second_job_is_refused_until_the_first_has_gone() {
    let (_directory, config) = directory_with(1);
    let first = Store::open(&config).unwrap();
    assert_refused(&config, &["in use by another job", "its own directory"]);
    drop(first);
    assert_eq!(latest(&config), Some(checkpoint(1)));
}

#[test]
fn every_flipped_bit_and_every_wrong_length_is_damage() {
    let (_directory, config) = directory_with(2);
    let whole = fs::read(file(&config, 2)).unwrap();
    let read = |bytes: &[u8]| super::format::read(bytes, bytes.len() as u64);
    let is_damaged = |bytes: &[u8]| matches!(read(bytes), Err(super::format::Unusable::Damaged(_)));
    for bit in 0..whole.len() * 8 {
        let mut bytes = whole.clone();
        bytes[bit / 8] ^= 1 << (bit % 8);
        assert!(is_damaged(&bytes) && is_damaged(&whole[..bit / 8]), "bit {bit}");
    }
    assert!(is_damaged(&[&whole[..], &[0]].concat()));
    fs::copy(file(&config, 1), file(&config, 2)).unwrap();
    assert_refused(&config, &["checkpoint-0000000002.hw", "damaged", "allow_fallback"]);
}

#[test]
fn falling_back_lists_the_damaged_and_does_not_count_them_as_kept() {
    let (_directory, config) = directory_with(3);
    [2, 3].into_iter().for_each(|number| fs::write(file(&config, number), "").unwrap());
    let (mut store, restored) = Store::open(&config.clone().allow_fallback().keep(2)).unwrap();
    assert_eq!(
        (restored, &store.skipped, store.next_number),
        (Some(checkpoint(1)), &vec![3, 2], 4)
    );
    store.write(&checkpoint(4)).unwrap();
    assert!(file(&config, 1).exists());
    store.write(&checkpoint(5)).unwrap();
    assert!((1..=3).all(|number| !file(&config, number).exists()));
}

#[test]
fn falling_back_never_starts_afresh() {
    let (_directory, config) = directory_with(2);
    [1, 2].into_iter().for_each(|number| fs::write(file(&config, number), "").unwrap());
    assert_refused(&config.allow_fallback(), &["damaged", "no older one is left"]);
}

#[test]
fn a_newer_format_is_never_passed_over() {
    let (_directory, config) = directory_with(1);
    fs::write(file(&config, 2), preamble(3)).unwrap();
    assert_refused(&config, &["has format 3", "run the newer version"]);
    fs::write(file(&config, 3), "").unwrap();
    assert_refused(&config.allow_fallback(), &["has format 3"]);
}

#[test]
fn settings_that_cannot_work_are_refused() {
    let (_directory, config) = directory_with(1);
    assert_refused(&Checkpoints::new(file(&config, 1)), &["cannot use", "check the path"]);
    assert_refused(&Checkpoints::new(""), &["empty"]);
    assert_refused(&config.keep(0), &["at least 1"]);
}

/// Real files, with room for only the first piece of a new one.
#[derive(Debug)]
struct Full<T>(T);

impl Disk for Full<RealDisk> {
    fn lock(&self, directory: &Path) -> io::Result<Box<dyn Directory>> {
        Ok(Box::new(Full(self.0.lock(directory)?)))
    }
}

impl Directory for Full<Box<dyn Directory>> {
    fn write(&mut self, name: &str, pieces: &[&[u8]]) -> io::Result<()> {
        self.0.write(name, &pieces[..1])?;
        Err(io::ErrorKind::StorageFull.into())
    }
    fn list(&mut self) -> io::Result<Vec<String>> {
        self.0.list()
    }
    fn read(&mut self, name: &str) -> io::Result<(Box<dyn io::Read>, u64)> {
        self.0.read(name)
    }
    fn rename(&mut self, from: &str, to: &str) -> io::Result<()> {
        self.0.rename(from, to)
    }
    fn remove(&mut self, name: &str) -> io::Result<()> {
        self.0.remove(name)
    }
    fn sync(&mut self) -> io::Result<()> {
        self.0.sync()
    }
}

#[test]
fn a_full_disk_leaves_the_last_checkpoint_whole() {
    let (directory, config) = directory_with(1);
    let full = config.clone().keep(1).on_disk(Arc::new(Full(RealDisk)));
    let error = Store::open(&full).unwrap().0.write(&checkpoint(2)).unwrap_err().to_string();
    assert!(error.contains("cannot write checkpoint 2") && error.contains("free some"), "{error}");
    assert_eq!(names(&directory), ["checkpoint-0000000001.hw", "lock"]);
    assert_eq!(latest(&config), Some(checkpoint(1)));
}
