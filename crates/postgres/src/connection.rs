//! A connection that outlasts outages. No message holds its password.

use std::error::Error as _;
use std::net::IpAddr;
use std::path::PathBuf;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};
use std::{fs, io, thread};

use highwater_core::Cancellation;
use highwater_time::BoxError;
use native_tls::{Certificate, TlsConnector};
use postgres::config::{Host, SslMode};
use postgres::error::SqlState;
use postgres::{Client, Config};
use postgres_native_tls::MakeTlsConnector;

/// A server that was never reached may be a typing error.
const FIRST_CONTACT: Duration = Duration::from_secs(30);
const PAUSE: Duration = Duration::from_millis(250);
/// How long a silent network is trusted.
const SILENCE: Duration = Duration::from_secs(10);

pub(crate) struct Connection {
    address: String,
    pub root_certificate: Option<PathBuf>,
    client: Option<Client>,
    has_connected: bool,
}

impl Connection {
    pub fn new(address: String) -> Self {
        Self { address, root_certificate: None, client: None, has_connected: false }
    }

    fn settings(&self) -> Result<(Config, MakeTlsConnector), BoxError> {
        // With TLS, the certificate and the host's name are always checked.
        let address = ["sslmode=verify-full", "sslmode=verify-ca"]
            .iter()
            .fold(self.address.clone(), |text, mode| text.replace(mode, "sslmode=require"));
        let mut config: Config = address.parse().map_err(|_| {
            "its address cannot be read; write it as postgres://USER:PASSWORD@HOST/DATABASE, percent-encoded, \
             and use `root_certificate` in place of sslrootcert"
        })?;
        if config.get_ssl_mode() == SslMode::Prefer {
            let is_local = config.get_hosts().iter().all(is_local)
                && config.get_hostaddrs().iter().all(IpAddr::is_loopback);
            let is_plain = is_local && self.root_certificate.is_none();
            config.ssl_mode(if is_plain { SslMode::Disable } else { SslMode::Require });
        }
        let timeout = config.get_connect_timeout().copied().unwrap_or(SILENCE);
        config
            .connect_timeout(timeout)
            .tcp_user_timeout(3 * SILENCE)
            .keepalives_idle(SILENCE)
            .keepalives_interval(SILENCE);
        let mut tls = TlsConnector::builder();
        if let Some(path) = &self.root_certificate {
            let pem = fs::read(path).map_err(|why| format!("cannot read {path:?}: {why}"))?;
            for certificate in Certificate::stack_from_pem(&pem)? {
                tls.add_root_certificate(certificate);
            }
        }
        Ok((config, MakeTlsConnector::new(tls.build()?)))
    }

    /// On a thread, since the client's own timeout does not cover a server that accepts and stays silent.
    fn connect(
        &self,
        gives_up: impl Fn() -> bool,
    ) -> Result<Result<Client, postgres::Error>, BoxError> {
        let ((config, tls), (sender, outcome)) = (self.settings()?, mpsc::channel());
        thread::Builder::new()
            .name("highwater-postgres".into())
            .spawn(move || _ = sender.send(config.connect(tls)))?;
        loop {
            match outcome.recv_timeout(PAUSE) {
                Ok(connected) => return Ok(connected),
                Err(RecvTimeoutError::Timeout) if !gives_up() => {}
                Err(_) => {
                    return Err("the server does not answer; check its address and port".into());
                }
            }
        }
    }

    /// Does `work` until it succeeds, or fails in a way that waiting cannot mend.
    pub fn run<R>(
        &mut self,
        cancellation: &Cancellation,
        mut work: impl FnMut(&mut Client) -> Result<R, postgres::Error>,
    ) -> Result<R, BoxError> {
        let (started, mut has_warned) = (Instant::now(), false);
        let gives_up = |has_connected: bool| {
            !has_connected && started.elapsed() > FIRST_CONTACT || cancellation.is_cancelled()
        };
        loop {
            let client = match self.client.take() {
                Some(client) => Ok(client),
                None => self.connect(|| gives_up(self.has_connected))?,
            };
            self.has_connected |= client.is_ok();
            let error = match client.and_then(|mut client| Ok((work(&mut client)?, client))) {
                Ok((result, client)) => {
                    self.client = Some(client);
                    return Ok(result);
                }
                Err(error) => error,
            };
            // A server that goes down can cut a handshake short.
            let may_pass = is_passing(&error) || self.has_connected && is_of_tls(&error);
            if !may_pass || gives_up(self.has_connected) {
                return Err(describe(&error).into());
            }
            if !std::mem::replace(&mut has_warned, true) {
                tracing::warn!("waiting for PostgreSQL: {}", describe(&error));
            }
            thread::sleep(PAUSE);
        }
    }
}

fn is_local(host: &Host) -> bool {
    match host {
        Host::Tcp(name) => {
            name == "localhost" || name.parse().is_ok_and(|it: IpAddr| it.is_loopback())
        }
        #[cfg(unix)]
        Host::Unix(_) => true,
    }
}

fn is_passing(error: &postgres::Error) -> bool {
    // A lost connection, a lack of resources, a shutdown, a conflict, and a server that is a standby.
    const CODES: [&str; 6] = ["08", "53", "57P0", "40001", "40P01", "25006"];
    match error.code() {
        Some(code) => CODES.iter().any(|start| code.code().starts_with(start)),
        None => error.is_closed() || error.source().is_some_and(|cause| cause.is::<io::Error>()),
    }
}

fn is_of_tls(error: &postgres::Error) -> bool {
    error.code().is_none() && error.to_string().contains("TLS")
}

fn describe(error: &postgres::Error) -> String {
    match (error.as_db_error(), error.source()) {
        (Some(refusal), _) if *refusal.code() == SqlState::INVALID_COLUMN_REFERENCE => format!(
            "{}; give the table a primary key or a unique index on the key's columns",
            refusal.message()
        ),
        (Some(refusal), _) => match refusal.detail() {
            Some(detail) => format!("{}: {}", refusal.message(), detail.escape_debug()),
            None => refusal.message().into(),
        },
        (None, Some(cause)) if is_of_tls(error) => format!(
            "{error}: {cause}; name the server's authority with `root_certificate`, or add sslmode=disable for a \
             network that you trust"
        ),
        (None, Some(cause)) => format!("{error}: {cause}"),
        (None, None) => error.to_string(),
    }
}
