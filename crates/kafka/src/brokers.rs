//! A Kafka cluster's address and the client properties to reach it with.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use highwater_time::BoxError;
use rdkafka::ClientConfig;
use rdkafka::config::RDKafkaLogLevel;
use rdkafka::error::KafkaError;

use crate::token::{OAuthToken, TokenSource};

/// Shorter values would blank out unrelated words of a message, and are no secret anyway.
const SHORTEST_SECRET: usize = 3;

/// Where a Kafka cluster is, and how to connect to it. Sources and sinks can share one.
///
/// Its `Debug` form shows the names of the properties but not their values.
#[derive(Clone)]
pub struct Brokers {
    addresses: String,
    properties: BTreeMap<String, String>,
    tokens: Option<Arc<TokenSource>>,
}

/// A property that a guarantee rests on.
pub(crate) struct Reserved {
    /// The name, and then its aliases.
    pub names: &'static [&'static str],
    /// What follows "is refused, because": the reason, and what to do instead.
    pub reason: &'static str,
}

const ADDRESSES: Reserved = Reserved {
    names: &["bootstrap.servers", "metadata.broker.list"],
    reason: "the addresses are those given to `Brokers::new`",
};

impl Brokers {
    /// Takes one `HOST:PORT`, or several joined by commas. Nothing connects until a job starts.
    pub fn new(addresses: impl Into<String>) -> Self {
        Self { addresses: addresses.into(), properties: BTreeMap::new(), tokens: None }
    }

    /// Sets one of librdkafka's properties, such as `security.protocol` or `sasl.username`.
    ///
    /// One that is unknown, or that would break a guarantee, fails the job at its start.
    #[must_use]
    pub fn property(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.properties.insert(name.into(), value.into());
        self
    }

    /// Logs in with the tokens that `fetch` returns. The default of `sasl.mechanism` becomes
    /// `OAUTHBEARER`, and that of `security.protocol` becomes `sasl_ssl`.
    ///
    /// Each client calls `fetch` at its start and as its token nears expiry. It may block, and may
    /// run on several threads at once. An error fails a job that is starting. Later it counts as
    /// an outage, and `fetch` is called again after 10 s.
    ///
    /// ```
    /// # use std::time::{Duration, SystemTime};
    /// # use highwater_kafka::{Brokers, OAuthToken};
    /// let brokers = Brokers::new("localhost:9093").oauth_token(|| {
    ///     let token = std::fs::read_to_string("/run/secrets/kafka-token")?;
    ///     Ok(OAuthToken::new(token.trim(), SystemTime::now() + Duration::from_secs(300)))
    /// });
    /// ```
    #[must_use]
    pub fn oauth_token(
        mut self,
        fetch: impl Fn() -> Result<OAuthToken, BoxError> + Send + Sync + 'static,
    ) -> Self {
        self.tokens = Some(TokenSource::new(Box::new(fetch)));
        self
    }

    pub(crate) fn fetch_token(&self) -> Result<rdkafka::client::OAuthToken, BoxError> {
        let advice = "call `Brokers::oauth_token`, or set `sasl.oauthbearer.method` to `oidc`";
        self.tokens.as_ref().ok_or(advice)?.fetch()
    }

    pub(crate) fn addresses(&self) -> &str {
        &self.addresses
    }

    pub(crate) fn has_property(&self, name: &str) -> bool {
        self.properties.contains_key(name)
    }

    /// The user's properties on top of `defaults`. The caller then sets the `reserved` ones.
    pub(crate) fn config(
        &self,
        defaults: &[(&str, &str)],
        reserved: &[Reserved],
    ) -> Result<ClientConfig, BoxError> {
        if self.addresses.trim().is_empty() {
            return Err("no broker's address was given; pass HOST:PORT to `Brokers::new`".into());
        }
        let mut config = ClientConfig::new();
        config.set("bootstrap.servers", &self.addresses);
        // The default follows the `log` crate, and so hides what the property `debug` asks for.
        config.set_log_level(RDKafkaLogLevel::Debug);
        if self.tokens.is_some() {
            config.set("sasl.mechanism", "OAUTHBEARER").set("security.protocol", "sasl_ssl");
        }
        for &(name, value) in defaults {
            config.set(name, value);
        }
        for (name, value) in &self.properties {
            // librdkafka also takes a topic's properties with this prefix.
            let bare = name.strip_prefix("topic.").unwrap_or(name);
            let mut rules = reserved.iter().chain([&ADDRESSES]);
            if let Some(Reserved { reason, .. }) = rules.find(|rule| rule.names.contains(&bare)) {
                return Err(format!("the property {name:?} is refused, because {reason}").into());
            }
            config.set(name, value);
        }
        Ok(config)
    }

    /// Words an error of the client. Its own wording repeats a rejected property's value.
    pub(crate) fn describe(&self, error: &KafkaError) -> String {
        self.without_secrets(&match error {
            KafkaError::ClientConfig(_, problem, name, _) => {
                format!("the property {name:?} is not accepted: {problem}")
            }
            other => other.to_string(),
        })
    }

    pub(crate) fn cannot_create_client(&self, error: &KafkaError) -> String {
        let problem = self.describe(error);
        let advice = if problem.contains("OIDC depends on") {
            "; turn on highwater's feature `kafka-oidc`"
        } else if ["No provider for SASL mechanism GSSAPI", "cyrus-sasl/libsasl2 not available"]
            .iter()
            .any(|words| problem.contains(words))
        {
            "; set `sasl.mechanism`, or for Kerberos turn on highwater's feature `kafka-kerberos`"
        } else {
            ""
        };
        format!("cannot set up the Kafka client: {problem}{advice}")
    }

    /// Every text from the client goes through here on its way to a log or an error.
    pub(crate) fn without_secrets(&self, text: &str) -> String {
        let secrets = self.properties.iter().filter(|(name, _)| is_secret(name));
        let mut secrets: Vec<_> = secrets.map(|(_, value)| value).collect();
        secrets.retain(|value| value.len() >= SHORTEST_SECRET);
        // One secret may hold another.
        secrets.sort_by_key(|value| std::cmp::Reverse(value.len()));
        secrets.into_iter().fold(text.to_owned(), |text, value| text.replace(value, "[secret]"))
    }
}

fn is_secret(name: &str) -> bool {
    let words =
        ["password", "passphrase", "secret", "token", "jaas", "key.pem", "oauthbearer.config"];
    let name = name.to_ascii_lowercase();
    words.iter().any(|word| name.contains(word)) || name == "ssl_key"
}

impl fmt::Debug for Brokers {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Brokers")
            .field("addresses", &self.addresses)
            .field("properties", &self.properties.keys())
            .finish()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reserved_property_is_refused_under_any_of_its_names() {
        let reserved = [Reserved { names: &["acks", "request.required.acks"], reason: "of loss" }];
        for name in ["acks", "request.required.acks", "topic.acks"] {
            let refusal = Brokers::new("a:1").property(name, "0").config(&[], &reserved);
            let expected = format!("the property {name:?} is refused, because of loss");
            assert_eq!(refusal.unwrap_err().to_string(), expected);
        }
    }

    #[test]
    fn a_secret_shows_in_neither_debug_nor_an_error() {
        let brokers = Brokers::new("a:1").property("sasl.pasword", "hunter2");
        let error = brokers.config(&[], &[]).unwrap().create_native_config().err().unwrap();
        let shown = format!("{brokers:?} {}", brokers.describe(&error));
        assert!(shown.contains("sasl.pasword") && !shown.contains("hunter2"), "{shown}");
        let brokers = brokers.property("sasl.password", "hunter2");
        assert_eq!(brokers.without_secrets("bad: hunter2"), "bad: [secret]");
    }
}
