//! What comes before a job's tasks are built: its checkpoint is read, and its processes agree.

use std::collections::BTreeMap;
use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;

use highwater_state::plumbing::wire::{decode_value, encode_value};
use serde::{Deserialize, Serialize};

use super::coordinator::Archive;
use crate::Data;
use crate::checkpoint::{Checkpoint, Shares, Store};
use crate::error::Error;
use crate::network::{Network, PendingConnections};
use crate::settings::Settings;

pub(super) struct Opening {
    /// Present in a job with checkpoints.
    pub archive: Option<Archive>,
    pub restored: Option<Checkpoint>,
    pub assembly: Option<Assembly>,
}

/// What each process proposes. But for the workers, process 0's counts.
#[derive(Clone, Serialize, Deserialize)]
struct Terms {
    workers: usize,
    seed: u64,
    run: u64,
    restored: Option<u64>,
}

impl Opening {
    /// In a cluster this waits for the other processes, and changes the settings to the common ones.
    pub fn new(settings: &mut Settings) -> Result<Self, Error> {
        let failed = |cause| Error::failure(None, cause);
        let assemble = |network: &Arc<dyn Network>| {
            network.meet().map(|pending| Assembly { pending, network: Arc::clone(network) })
        };
        let assembly = settings.network.as_ref().map(assemble).transpose().map_err(failed)?;
        let (config, process) = (settings.checkpoints.clone(), settings.process());
        let opened = config.as_ref().filter(|_| process == 0).map(Store::open).transpose();
        let opened = opened.map_err(failed).map(|opened| match opened {
            Some((store, restored)) => (Some(Archive::Whole(store)), restored),
            None => (None, None),
        });
        let restored = opened.as_ref().ok().and_then(|(_, restored)| restored.as_ref());
        // Segments are sorted by the hashes that it gave.
        settings.seed =
            restored.and_then(|it| it.manifests().next()).map_or(settings.seed, |it| it.seed);
        let Some(mut assembly) = assembly else {
            return opened.map(|(archive, restored)| Self { archive, restored, assembly: None });
        };

        let ((mut archive, mut restored), all) = assembly.swap(opened, |(_, restored)| Terms {
            workers: settings.workers,
            seed: settings.seed,
            run: RandomState::new().hash_one(()),
            restored: restored.as_ref().map(|snapshot| snapshot.number),
        })?;
        settings.seed = all[0].seed;
        settings.workers = all.iter().fold(usize::MAX, |least, terms| least.min(terms.workers));

        let share = |config| Shares::open(config, process, all[0].run, all[0].restored);
        let opened = config.as_ref().filter(|_| process > 0).map(share).transpose();
        if let (Some((shares, snapshot)), _) = assembly.swap(opened.map_err(failed), |_| ())? {
            (archive, restored) = (Some(Archive::Share(shares)), snapshot);
        }
        Ok(Self { archive, restored, assembly: Some(assembly) })
    }
}

/// The processes of a job that has yet to start.
pub(super) struct Assembly {
    pub pending: Box<dyn PendingConnections>,
    pub network: Arc<dyn Network>,
}

impl Assembly {
    /// Tells the others how a step went here, and fails unless it went well everywhere.
    fn swap<R, V: Data>(
        &mut self,
        outcome: Result<R, Error>,
        tell: impl FnOnce(&R) -> V,
    ) -> Result<(R, Vec<V>), Error> {
        let (mine, mut bytes) = (outcome.as_ref().map(tell).map_err(Error::to_string), Vec::new());
        let answers = encode_value(&mine, &mut bytes).and_then(|()| self.pending.swap(&bytes));
        let outcome = outcome?;
        let read = |(process, bytes): (usize, Vec<u8>)| {
            let answer = decode_value::<Result<V, String>>(&mut &bytes[..])?;
            Ok(answer
                .map_err(|why| format!("{} cannot start: {why}", self.network.name(process)))?)
        };
        let all = answers.and_then(|all| all.into_iter().enumerate().map(read).collect());
        Ok((outcome, all.map_err(|cause| Error::failure(None, cause))?))
    }

    /// Fails unless all have built the same pipeline, and it fits the checkpoint.
    pub fn compare(&mut self, outline: Vec<String>, fit: Result<(), Error>) -> Result<(), Error> {
        let outline = [self.network.agreed(), &outline].concat();
        let (mine, all) = self.swap(Ok(outline), Vec::clone)?;
        if let Some((process, theirs)) = all.iter().enumerate().find(|(_, theirs)| **theirs != mine)
        {
            let at = mine.iter().zip(theirs).take_while(|(mine, theirs)| mine == theirs).count();
            let [mine, theirs] = [&mine, theirs].map(|all| all.get(at).map_or("nothing", |it| it));
            let problem = format!(
                "{} runs a different pipeline: it has {theirs} where this one has {mine}; start \
                 all processes with the same program and settings",
                self.network.name(process)
            );
            return Err(Error::invalid(None, problem));
        }
        self.swap(fit, |()| ()).map(drop)
    }

    /// Fails if two processes would write one output. Each is given after its sink.
    pub fn keep_apart(&mut self, outputs: Vec<(String, String)>) -> Result<(), Error> {
        let mut writers = BTreeMap::new();
        for (process, outputs) in self.swap(Ok(outputs), Vec::clone)?.1.into_iter().enumerate() {
            for (sink, output) in outputs {
                let first = *writers.entry(output.clone()).or_insert(process);
                if first != process {
                    let [one, other] = [first, process].map(|it| self.network.name(it));
                    let problem = format!(
                        "{one} and {other} would both write {output}; give each process an output \
                         of its own, or put `.gather()` before the sink"
                    );
                    return Err(Error::invalid(Some(sink), problem));
                }
            }
        }
        Ok(())
    }
}
