//! What a process says of itself in the handshake.

use std::fs::File;
use std::io::{self, Read};
use std::sync::OnceLock;

use crate::peers::Peers;

pub(crate) const HELLO: usize = 24;

/// The process, the number of processes and the build.
#[derive(Clone, Copy)]
pub(crate) struct Hello(pub [u8; HELLO]);

impl Hello {
    pub fn new(peers: &Peers) -> Self {
        let numbers = [peers.own as u64, peers.addresses.len() as u64, build()];
        let mut bytes = [0; HELLO];
        bytes.copy_from_slice(numbers.map(u64::to_le_bytes).as_flattened());
        Self(bytes)
    }

    fn number(&self, index: usize) -> u64 {
        u64::from_le_bytes(self.0.as_chunks().0[index])
    }

    pub fn process(&self) -> usize {
        usize::try_from(self.number(0)).unwrap_or(usize::MAX)
    }

    /// Why a process that has the secret still cannot take part.
    pub fn objection(&self, peers: &Peers) -> Option<String> {
        let (name, count) = (peers.name(self.process()), peers.addresses.len());
        if self.number(1) != count as u64 {
            let theirs = self.number(1);
            Some(format!(
                "{name} has {theirs} addresses and this one {count}; give all the same list"
            ))
        } else if self.number(2) != build() {
            Some(format!("{name} runs a different build; give all processes the same executable"))
        } else {
            None
        }
    }
}

/// Identifies the executable, since closures and hashes can differ in ways that no outline of a
/// pipeline shows. If it cannot be read, only the library's version counts.
fn build() -> u64 {
    static BUILD: OnceLock<u64> = OnceLock::new();
    let of_executable = || -> io::Result<u64> {
        // This is the running one, even if a newer one has been put in its place.
        let running = File::open("/proc/self/exe");
        let mut file = running.or_else(|_| File::open(std::env::current_exe()?))?;
        let (mut hasher, mut buffer) = (crc32fast::Hasher::new(), vec![0; 1 << 16]);
        while let count @ 1.. = file.read(&mut buffer)? {
            hasher.update(&buffer[..count]);
        }
        Ok(file.metadata()?.len() << 32 | u64::from(hasher.finalize()))
    };
    let of_version = |_| crc32fast::hash(env!("CARGO_PKG_VERSION").as_bytes()).into();
    *BUILD.get_or_init(|| of_executable().unwrap_or_else(of_version))
}
