//! OAuth tokens that the program fetches itself.

use std::fmt;
use std::panic::{self, AssertUnwindSafe};
use std::sync::Arc;
use std::time::SystemTime;

use highwater_time::BoxError;

/// A bearer token, for [`Brokers::oauth_token`](crate::Brokers::oauth_token). Its `Debug` form
/// leaves out the value.
#[derive(Clone)]
pub struct OAuthToken {
    value: String,
    expires: SystemTime,
}

impl OAuthToken {
    /// `value` is the token as its issuer gave it, without `Bearer`.
    pub fn new(value: impl Into<String>, expires: SystemTime) -> Self {
        Self { value: value.into(), expires }
    }
}

impl fmt::Debug for OAuthToken {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("OAuthToken").field("expires", &self.expires).finish_non_exhaustive()
    }
}

type Fetch = dyn Fn() -> Result<OAuthToken, BoxError> + Send + Sync;

pub(crate) struct TokenSource(AssertUnwindSafe<Box<Fetch>>);

impl TokenSource {
    pub fn new(fetch: Box<Fetch>) -> Arc<Self> {
        Arc::new(Self(AssertUnwindSafe(fetch)))
    }

    pub fn fetch(&self) -> Result<rdkafka::client::OAuthToken, BoxError> {
        // A panic would end a thread that the job is waiting for.
        let fetched = panic::catch_unwind(AssertUnwindSafe(|| (self.0.0)()));
        let OAuthToken { value, expires } =
            fetched.map_err(|_| "the function given to `Brokers::oauth_token` panicked")??;
        let millis = expires.duration_since(SystemTime::UNIX_EPOCH)?.as_millis();
        Ok(rdkafka::client::OAuthToken {
            token: value,
            // The broker takes the name from the token.
            principal_name: String::new(),
            // The client multiplies it by 1,000.
            lifetime_ms: millis.min(i64::MAX as u128 / 1000) as i64,
        })
    }
}
