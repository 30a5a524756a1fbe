//! The channels between tasks: one bounded channel for each sender and receiver.

mod channel;
mod combining;
mod inbox;
mod input_merge;
mod outbox;
mod packing;
mod remote;
mod router;
mod spares;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use parking_lot::Mutex;

use crate::Data;
use crate::checkpoint::INPUTS;
use crate::flow::{Build, Inlet, Lineage, Placement, StateHandle, Task};
use crate::network::Peer;
use crate::observe::Node;
use channel::{From, Inbound, Outbound, To};
pub use combining::Combiner;
use combining::Guarded;
use inbox::Inbox;
use outbox::Outbox;
use packing::{DigestPacking, Packing};
use remote::{RemoteReceiver, RemoteSender};
pub use router::{Router, SameWorker};
use spares::Spares;

/// The meeting point of the tasks that feed an operator and the instances of that operator.
pub struct Exchange<T> {
    node: Arc<Node>,
    /// The operator behind it.
    owner: Arc<Node>,
    placement: Placement,
    pub(crate) lineage: Arc<Lineage>,
    /// Each receiver's channels. Senders may be built after it, so it takes them in its first step.
    inbound: Mutex<Vec<Vec<Inbound<T>>>>,
    /// By thread.
    spares: Mutex<BTreeMap<usize, Spares<T>>>,
    /// Present if it spans the processes of a cluster.
    packing: Mutex<Option<Packing<T>>>,
    table_inputs: AtomicUsize,
}

impl<T: Send + 'static> Exchange<T> {
    pub(crate) fn new(node: Arc<Node>, owner: &Arc<Node>, placement: Placement) -> Self {
        Self {
            node,
            owner: Arc::clone(owner),
            placement,
            lineage: Arc::new(Lineage::Merged(Mutex::default())),
            inbound: Mutex::default(),
            spares: Mutex::default(),
            packing: Mutex::default(),
            table_inputs: 0.into(),
        }
    }

    /// In a cluster, has it reach the receivers of all processes.
    pub fn span_processes(&self)
    where
        T: Data,
    {
        *self.packing.lock() = Packing::of_data();
    }

    /// The senders' combiners make partials of type `D`.
    pub fn expect_partials<D: Data>(&self) {
        self.packing
            .lock()
            .iter_mut()
            .for_each(|packing| packing.shares = DigestPacking::of::<D>());
    }

    /// The first `count` inputs are a table. Once the others have ended and it is idle, so has the input.
    pub fn expect_table(&self, count: usize) {
        self.table_inputs.store(count, Ordering::Relaxed);
    }

    /// Ends the chain being built with channels to every receiver, as the `input` of this number.
    pub fn sender<In: Send + 'static>(
        &self,
        input: usize,
        router: Box<dyn Router<In, Out = T>>,
        build: &mut Build<'_>,
    ) -> Box<dyn Inlet<In>> {
        let path = build.next_path();
        self.lineage.add_parent(&path.lineage);
        build.fed.push(Arc::clone(&self.lineage));
        let (receivers, own) = (build.threads(self.placement), build.settings.process());
        let packing = self.packing.lock().clone();
        let processes =
            if packing.is_some() { 0..build.settings.processes() } else { own..own + 1 };
        let new_spares =
            || Spares::new(build.settings.channel_capacity / 2 + build.settings.workers);
        let spares_of =
            |thread| self.spares.lock().entry(thread).or_insert_with(new_spares).clone();
        let (mut inbound, mut links) = (self.inbound.lock(), Vec::new());
        inbound.resize_with(receivers.len(), Vec::new);
        for process in processes {
            for (receiver, channels) in receivers.clone().zip(inbound.iter_mut()) {
                let spares = [receiver, build.thread].map(spares_of);
                let (outbound, mut inbound) = match packing.clone().filter(|_| process != own) {
                    None => channel::open(receiver, spares, path.clone(), build),
                    // The other process builds this sender too, so a channel comes from there.
                    Some(packing) => {
                        let peer = |process, thread| Peer { process, thread };
                        let sending = [peer(own, build.thread), peer(process, receiver)];
                        let receiving = [peer(own, receiver), peer(process, build.thread)];
                        let to = To::Process(RemoteSender::new(path.id, sending, packing.clone()));
                        let from = From::Process(RemoteReceiver::new(path.id, receiving, packing));
                        let [receivers, senders] = spares;
                        let spares = [receivers.clone(), receivers];
                        (Outbound::new(to, senders), Inbound::new(from, spares, path.clone()))
                    }
                };
                inbound.is_table = input < self.table_inputs.load(Ordering::Relaxed);
                links.push(outbound);
                channels.push(inbound);
            }
        }
        let takers = if matches!(self.placement, Placement::EveryWorker) { links.len() } else { 1 };
        if packing.is_some() {
            build.describe(&self.owner, format_args!("taking {}", std::any::type_name::<T>()));
        }
        let combiner =
            router.combiner(build).map(|combiner| Guarded::new(combiner, &self.owner, build));
        let has_router = !Arc::ptr_eq(&self.node, &self.owner);
        let meter = has_router.then(|| self.node.operator_metrics.add_meter());
        let instance = self.node.new_instance();
        Box::new(Outbox::new(router, combiner, links, takers, instance, meter, build))
    }

    /// Starts a task with the channels from every sender.
    pub(crate) fn receiver(
        self: &Arc<Self>,
        chain: Box<dyn Inlet<T>>,
        owner: &Arc<Node>,
        build: &mut Build<'_>,
    ) -> Box<dyn Task> {
        let (exchange, instance) = (Arc::clone(self), build.instance);
        let connect = move || std::mem::take(&mut exchange.inbound.lock()[instance]);
        let state_handle = StateHandle::new(owner, INPUTS, "a watermark".into(), build);
        Box::new(Inbox::new(Box::new(connect), chain, owner.new_instance(), state_handle, build))
    }
}
