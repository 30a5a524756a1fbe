//! Parquet files that are written and read back, whole, in part and through crashes.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::path::Path;

use highwater::sinks::Collector;
use highwater::sources::{self, Files, Source};
use highwater::testing::{TestJob, TestStorage};
use highwater::{Pipeline, Timestamp};
use highwater_parquet::{ParquetFile, partitioned, read, read_fields};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
enum Side {
    Buy,
    Sell,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Client {
    address: IpAddr,
    seen: Option<Timestamp>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Trade {
    id: u64,
    at: Timestamp,
    side: Side,
    price: Option<f64>,
    client: Client,
    tags: Vec<String>,
    fees: BTreeMap<String, i32>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
struct Id {
    id: u64,
}

fn trade(id: u8) -> Trade {
    Trade {
        id: u64::MAX - u64::from(id),
        at: Timestamp::from_nanos(1_800_000_000_000_000_001 * (1 - i64::from(id))),
        side: if id == 0 { Side::Buy } else { Side::Sell },
        price: (id > 0).then_some(0.1),
        client: Client { address: [10, 0, 0, id].into(), seen: None },
        tags: vec!["é".into(); id.into()],
        fees: (0..id).map(|n| (n.to_string(), -1)).collect(),
    }
}

fn write<T: Serialize + DeserializeOwned + Send + 'static>(
    path: &Path,
    all: Vec<T>,
) -> Result<(), String> {
    let pipeline = Pipeline::new().workers(1);
    pipeline.source(sources::iter(all)).sink(ParquetFile::create(path));
    TestJob::new(pipeline).and_then(|mut job| job.poll()).map_err(|error| error.to_string())
}

fn collect<S: Source>(source: S) -> Result<Vec<S::Item>, String> {
    let (pipeline, all) = (Pipeline::new().workers(3), Collector::new());
    pipeline.source(source).sink(all.clone());
    TestJob::new(pipeline).and_then(|mut job| job.poll()).map_err(|error| error.to_string())?;
    Ok(all.take())
}

#[test]
fn records_come_back_whole_or_by_the_columns_asked_for() {
    let folder = tempfile::tempdir().unwrap();
    let (path, trades) = (folder.path().join("a.parquet"), Vec::from_iter((0..3).map(trade)));
    write(&path, trades.clone()).unwrap();
    write::<Trade>(&folder.path().join("empty.parquet"), Vec::new()).unwrap();
    assert_eq!(collect(read::<Trade>(Files::all([&path, folder.path()]))).unwrap(), trades);

    let fields = read_fields(Files::new(&path), ["AT", "client.address"], |[at, address]| {
        Ok((at.time()?, address.key()?.parse::<IpAddr>()?))
    });
    assert_eq!(
        collect(fields).unwrap(),
        Vec::from_iter(trades.iter().map(|it| (it.at, it.client.address)))
    );

    let prices = read_fields(Files::new(&path), ["price"], |[price]| Ok(price.number()?));
    assert!(collect(prices).unwrap_err().contains("a.parquet row 1"));
}

#[test]
fn what_cannot_be_read_or_written_is_named() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("a.parquet");
    assert!(write(&path, vec![(1, 2)]).unwrap_err().contains("must be a struct"));
    assert_eq!(folder.path().read_dir().unwrap().count(), 0);

    write(&path, vec![Id { id: 1 }]).unwrap();
    assert!(collect(read::<Trade>(Files::new(&path))).unwrap_err().contains("no column \"at\""));
    #[derive(Debug, Deserialize)]
    struct Listed {
        #[serde(rename = "id")]
        _id: Vec<u64>,
    }
    let misfit = collect(read::<Listed>(Files::new(&path))).unwrap_err();
    assert!(misfit.contains("change the field's type") && !misfit.contains("skip_unreadable"));
    assert!(collect(read::<Id>(Files::new(&path).follow())).unwrap_err().contains("`follow`"));
    let bytes = std::fs::read(&path).unwrap();
    std::fs::write(&path, &bytes[..bytes.len() - 9]).unwrap();
    assert!(
        collect(read::<Id>(Files::new(&path))).unwrap_err().contains("not a whole Parquet file")
    );
}

#[test]
fn row_groups_are_copied_exactly_once_through_crashes() {
    let folder = tempfile::tempdir().unwrap();
    let (input, output) = (folder.path().join("in.parquet"), folder.path().join("out"));
    let ids = Vec::from_iter((0..270_000).map(|id| Id { id }));
    write(&input, ids.clone()).unwrap();
    let storage = TestStorage::new();
    for seed in (0..12).rev() {
        let pipeline = Pipeline::new().workers(1 + seed % 3).checkpoints(storage.checkpoints());
        let files = partitioned(&output).by("rest", |it: &Id| it.id % 7);
        pipeline.source(read(Files::new(&input))).id("in").sink_exactly_once(files).id("out");
        let mut job = TestJob::builder().seed(seed as u64).start(pipeline).unwrap();
        for _ in 0..3 {
            (0..10 + seed).for_each(|_| _ = job.step().unwrap());
            job.request_checkpoint();
        }
        if seed == 0 {
            job.poll().unwrap();
            assert!(job.is_finished());
        }
    }
    let mut copied = collect(read::<Id>(Files::new(&output))).unwrap();
    copied.sort();
    assert!(copied == ids);
}

#[test]
fn an_infinite_date_is_unreadable() {
    #[derive(Debug, Deserialize)]
    struct Day {
        #[serde(rename = "day")]
        _day: String,
    }
    let file = tempfile::Builder::new().prefix("days").suffix(".parquet").tempfile().unwrap();
    let days = std::sync::Arc::new(arrow_array::Date32Array::from(vec![0, i32::MAX]));
    let batch = arrow_array::RecordBatch::try_from_iter([("day", days as _)]).unwrap();
    let mut writer = parquet::arrow::ArrowWriter::try_new(&file, batch.schema(), None).unwrap();
    writer.write(&batch).unwrap();
    writer.close().unwrap();
    let error = collect(read::<Day>(Files::new(file.path()))).unwrap_err();
    assert!(error.contains("row 2") && error.contains("infinite"), "{error}");
}

#[test]
fn a_nested_field_without_a_column_is_refused() {
    #[derive(Serialize, Deserialize)]
    struct Inner {
        kept: u8,
        #[serde(skip_deserializing)]
        lost: u8,
    }
    #[derive(Serialize, Deserialize)]
    struct Outer {
        all: Vec<Inner>,
    }
    let (folder, all) = (tempfile::tempdir().unwrap(), vec![Inner { kept: 1, lost: 2 }]);
    let error = write(&folder.path().join("a.parquet"), vec![Outer { all }]).unwrap_err();
    assert!(error.contains("`lost`"), "{error}");
}
