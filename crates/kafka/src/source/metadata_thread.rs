//! The thread that makes all of a source's blocking calls, and closes its clients.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::thread;
use std::time::{Duration, Instant};

use highwater_time::BoxError;
use rdkafka::consumer::{CommitMode, Consumer};
use rdkafka::error::KafkaError;
use rdkafka::{ClientConfig, Offset};

use super::metadata_client::{MetadataClient, list_of};
use super::partition::Address;
use super::plan::{Plan, Selection};
use super::shared_state::{Request, SharedState};
use super::survey::{Setback, Survey};
use crate::client::{consumer, drain_events};
use crate::outage::{Outage, SHORTEST_REQUEST};
use crate::queue::Fetcher;

/// How often the partitions' ends are measured.
pub(super) const SURVEY_INTERVAL: Duration = Duration::from_millis(200);

/// The thread ends when all clones of the sender are gone.
pub(super) fn start(
    plan: Plan,
    selection: Selection,
    saved: Option<Vec<Address>>,
    shared_state: Arc<SharedState>,
) -> Result<Sender<Request>, BoxError> {
    let config = plan.config()?;
    let (sender, requests) = mpsc::channel();
    thread::Builder::new().name("highwater-kafka".into()).spawn(move || {
        let mut metadata_thread =
            MetadataThread::new(plan, &config, selection, saved, Arc::clone(&shared_state));
        let outcome =
            metadata_thread.as_mut().map_err(|e| e.clone()).and_then(|it| it.run(&requests));
        shared_state.news.lock().failure = outcome.err();
        // Closing can block, so the last handle on a client must be dropped here, after the readers'.
        requests.iter().for_each(drop);
        shared_state.fetcher.lock().take();
    })?;
    Ok(sender)
}

struct MetadataThread {
    plan: Plan,
    shared_state: Arc<SharedState>,
    fetcher: Fetcher,
    survey: Survey,
    outage: Option<Outage>,
    discovered_at: Option<Instant>,
    oldest_wanted: Vec<Address>,
    commits: BTreeMap<Address, i64>,
}

impl MetadataThread {
    fn new(
        plan: Plan,
        config: &ClientConfig,
        selection: Selection,
        saved: Option<Vec<Address>>,
        shared_state: Arc<SharedState>,
    ) -> Result<Self, String> {
        let brokers = &plan.brokers;
        // What waits behind an open transaction is backlog too, or it would come late.
        let mut all_seeing = config.clone();
        all_seeing.set("isolation.level", "read_uncommitted");
        let (fetcher, metadata_client) =
            (Fetcher::new(consumer(brokers, config)?), consumer(brokers, &all_seeing)?);
        shared_state.fetcher.lock().replace(fetcher.clone());
        let metadata_client =
            MetadataClient { client: metadata_client, patience: SHORTEST_REQUEST };
        Ok(Self {
            survey: Survey::new(
                metadata_client,
                plan.clone(),
                selection,
                Arc::clone(&shared_state),
                saved,
            ),
            plan,
            shared_state,
            fetcher,
            outage: None,
            discovered_at: None,
            oldest_wanted: Vec::new(),
            commits: BTreeMap::new(),
        })
    }

    fn run(&mut self, requests: &Receiver<Request>) -> Result<(), String> {
        let mut due = Instant::now();
        loop {
            match requests.recv_timeout(due.saturating_duration_since(Instant::now())) {
                Ok(first) => self.serve([first].into_iter().chain(requests.try_iter()))?,
                Err(RecvTimeoutError::Disconnected) => return Ok(()),
                Err(RecvTimeoutError::Timeout) => {}
            }
            if Instant::now() >= due {
                self.look_around()?;
                due = Instant::now() + SURVEY_INTERVAL;
            }
        }
    }

    fn serve(&mut self, requests: impl Iterator<Item = Request>) -> Result<(), String> {
        let (mut fetched, mut released) = (BTreeMap::new(), Vec::new());
        let (mut has_commits, mut awaiting_commits) = (false, None);
        for request in requests {
            match request {
                Request::Fetch(address, offset) => _ = fetched.insert(address, offset),
                Request::Release(address) if fetched.remove(&address).is_some() => {}
                Request::Release(address) => released.push(address),
                Request::FindOldest(address) => self.oldest_wanted.push(address),
                Request::Commit(address, offset) => {
                    self.commits.insert(address, offset);
                    has_commits = true;
                }
                Request::FinishCommits(done) => awaiting_commits = Some(done),
            }
        }
        self.reassign(&released, &fetched).map_err(|error| {
            format!("cannot start to fetch from Kafka: {}", self.plan.brokers.describe(&error))
        })?;
        match awaiting_commits {
            Some(_done) => self.commit(CommitMode::Sync),
            None if has_commits => self.commit(CommitMode::Async),
            None => {}
        }
        Ok(())
    }

    fn reassign(
        &self,
        released: &[Address],
        fetched: &BTreeMap<Address, i64>,
    ) -> Result<(), KafkaError> {
        self.fetcher.reassign(
            &list_of(released.iter().map(|address| (address, Offset::Invalid)))?,
            &list_of(fetched.iter().map(|(address, &at)| (address, Offset::Offset(at))))?,
        )
    }

    /// Sends every position, so that the next commit makes up for one that failed.
    fn commit(&self, mode: CommitMode) {
        let list = list_of(self.commits.iter().map(|(address, &at)| (address, Offset::Offset(at))));
        if let Err(error) = list.and_then(|list| self.fetcher.client.commit(&list, mode)) {
            let reason = self.plan.brokers.describe(&error);
            tracing::warn!(reason, "positions could not be committed to the Kafka group");
        }
    }

    fn look_around(&mut self) -> Result<(), String> {
        let began = Instant::now();
        let patience = &mut self.survey.metadata_client.patience;
        // It stays at what a distant broker has needed.
        *patience = self.outage.as_ref().map_or(*patience, Outage::request_limit).max(*patience);
        let outcome = self.ask();
        let metadata_client = &self.survey.metadata_client.client;
        [metadata_client, &self.fetcher.client].into_iter().for_each(drain_events);
        match outcome {
            Ok(()) => {
                self.outage
                    .take()
                    .into_iter()
                    .for_each(|outage| outage.end(metadata_client.context()));
                self.shared_state.news.lock().trouble = None;
            }
            Err(Setback::Final(problem)) => return Err(problem),
            Err(Setback::Unanswered(error)) => {
                let outage = self
                    .outage
                    .get_or_insert_with(|| Outage::new("source", "its partitions", began));
                if self.discovered_at.is_none() {
                    metadata_client.context().give_up_at_start(&error, outage.elapsed())?;
                }
                outage.warn_if_due(metadata_client.context());
                self.shared_state.news.lock().trouble =
                    Some(metadata_client.context().reason_for(&error));
            }
        }
        Ok(())
    }

    fn ask(&mut self) -> Result<(), Setback> {
        let is_due = |at: Instant| at.elapsed() >= self.plan.discovery_interval;
        let is_awaited = !self.shared_state.news.lock().awaited.is_empty();
        // After a failure too, since its cause may be a topic that is gone.
        if is_awaited || self.outage.is_some() || self.discovered_at.is_none_or(is_due) {
            self.survey.discover(self.discovered_at.is_none())?;
            self.discovered_at = Some(Instant::now());
        } else {
            self.survey.measure()?;
        }
        self.survey.find_oldest(&self.oldest_wanted)?;
        self.oldest_wanted.clear();
        Ok(())
    }
}
