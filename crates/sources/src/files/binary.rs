//! What the source of a binary format, such as Parquet, needs of [`Files`].

use std::path::PathBuf;
use std::sync::Arc;

use highwater_core::PathTest;
use highwater_formats::TimeOptions;
use highwater_time::BoxError;

use super::Files;
use super::listing::Listed;

#[doc(hidden)]
impl Files {
    /// The files for one source, and what is set that the format has no use for.
    pub fn for_binary_format(self, format: &str, takes_times: bool) -> (Self, Option<String>) {
        let files =
            Self { left_out: Arc::default(), has_times: self.has_times && !takes_times, ..self };
        let ignored = [
            ("follow", files.follows),
            ("in_memory", files.contents.is_some()),
            ("encoding", files.encoding.is_some()),
        ];
        let ignored = ignored.into_iter().find(|(_, is_set)| *is_set);
        let problem = ignored.map(|(option, _)| {
            format!("the option `{option}` does not work with {format}; leave it out")
        });
        let problem = problem.or_else(|| files.ignored_option(format, None));
        (files, problem)
    }

    /// A file that several paths lead to is among them several times.
    pub fn whole_files(&self) -> Result<Vec<PathBuf>, BoxError> {
        let mut all = Vec::new();
        for given in &self.paths {
            for listed in self.list(given, false)? {
                match listed {
                    Listed::File(path, _) => all.push(path),
                    Listed::Pipe(path) => {
                        return Err(format!("{path:?} is a pipe; save it to a file first").into());
                    }
                }
            }
        }
        Ok(all)
    }

    pub fn time_options(&self) -> TimeOptions {
        self.options.times.clone()
    }

    pub fn overlap_test(&self) -> PathTest {
        let files = self.clone();
        Box::new(move |output| files.overlap_with(output))
    }
}
