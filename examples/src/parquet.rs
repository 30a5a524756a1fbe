//! Parquet files as input and output, which need the feature `parquet`.

use std::path::Path;

use highwater::formats::Field;
use highwater::sources::Files;
use highwater::{BoxError, Data, Pipeline, Stream};

pub(crate) fn is_named(path: &Path) -> bool {
    path.extension().is_some_and(|it| it.eq_ignore_ascii_case("parquet"))
}

/// Whether the name says so, or that of the first file that it leads to.
pub(crate) fn is_input(path: &Path) -> bool {
    is_named(path)
        || Files::new(path)
            .whole_files()
            .is_ok_and(|all| all.first().is_some_and(|it| is_named(it)))
}

#[cfg(feature = "parquet")]
pub(crate) fn read<T: Send + 'static, const N: usize>(
    pipeline: &Pipeline,
    files: Files,
    names: [&str; N],
    build: impl Fn([Field<'_>; N]) -> Result<T, BoxError> + Send + Sync + 'static,
) -> Stream<T> {
    pipeline.source(highwater::parquet::read_fields(files, names, build))
}

/// With checkpoints, `path` is a directory that gets a file at each.
#[cfg(feature = "parquet")]
pub(crate) fn write<T: Data>(rows: Stream<T>, path: &Path, has_checkpoints: bool) {
    match has_checkpoints {
        true => rows.sink_exactly_once(highwater::parquet::partitioned(path)).id("output"),
        false => rows.sink(highwater::parquet::ParquetFile::create(path)).id("output"),
    };
}

#[cfg(not(feature = "parquet"))]
pub(crate) fn read<T, const N: usize>(
    _: &Pipeline,
    _: Files,
    _: [&str; N],
    _: impl Fn([Field<'_>; N]) -> Result<T, BoxError>,
) -> Stream<T> {
    advise()
}

#[cfg(not(feature = "parquet"))]
pub(crate) fn write<T: Data>(_: Stream<T>, _: &Path, _has_checkpoints: bool) {
    advise()
}

#[cfg(not(feature = "parquet"))]
fn advise() -> ! {
    crate::terminal::refuse(
        "this build has no Parquet support; add `--features parquet` to the cargo command",
    )
}
