//! Stopping and restarting: what carries over, and which changes are refused.

#[path = "../all/support.rs"]
#[expect(dead_code, reason = "the other test binary uses the rest")]
mod support;

mod changes;
mod live_input;
mod policies;
mod state;
mod types;
