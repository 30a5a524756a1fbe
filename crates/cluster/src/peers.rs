//! The processes of a job, and what they are called in errors.

use std::time::Duration;

#[derive(Clone)]
pub(crate) struct Peers {
    pub addresses: Vec<String>,
    pub own: usize,
    pub secret: Vec<u8>,
    pub start_timeout: Duration,
    pub peer_timeout: Duration,
    pub agreed: Vec<String>,
}

impl Peers {
    pub fn name(&self, process: usize) -> String {
        format!("process {process} ({})", self.addresses.get(process).map_or("?", String::as_str))
    }

    pub fn check(&self) -> Result<(), String> {
        let (Self { addresses, own, .. }, count) = (self, self.addresses.len());
        let has_port = |address: &&String| {
            let port = address.rsplit_once(':').filter(|(host, _)| !host.is_empty());
            port.is_some_and(|(_, port)| port.parse::<u16>().is_ok_and(|port| port > 0))
        };
        let is_repeat = |&index: &usize| addresses[..index].contains(&addresses[index]);
        Err(if *own >= count {
            format!("this is process {own}, but {count} addresses were given; count from 0")
        } else if let Some(address) = addresses.iter().find(|address| !has_port(address)) {
            format!("the address {address:?} is not of the form HOST:PORT")
        } else if let Some(index) = (0..count).find(is_repeat) {
            format!("the address {:?} is given twice; give each process its own", addresses[index])
        } else if self.secret.is_empty() {
            "the cluster's secret is empty; give all processes the same long, random one".into()
        } else if self.peer_timeout < Duration::from_millis(10) {
            format!("the peer timeout is {:?}; choose 10 ms or more", self.peer_timeout)
        } else {
            return Ok(());
        })
    }
}
