//! Waits for a blocking call from async code.

use std::sync::Arc;
use std::task::{Poll, Waker};
use std::{io, thread};

use parking_lot::Mutex;

use crate::error::Error;

pub(super) async fn in_background<R: Send + 'static>(
    call: impl FnOnce() -> R + Send + 'static,
) -> Result<R, Error> {
    let shared = Arc::new(Mutex::new((None::<R>, None::<Waker>)));
    let theirs = Arc::clone(&shared);
    let run = move || {
        let result = call();
        let (_, waiting) = std::mem::replace(&mut *theirs.lock(), (Some(result), None));
        waiting.into_iter().for_each(Waker::wake);
    };
    thread::Builder::new().name("highwater-wait".into()).spawn(run).map_err(no_thread)?;
    std::future::poll_fn(|cx| {
        let (result, waiting) = &mut *shared.lock();
        *waiting = Some(cx.waker().clone());
        result.take().map_or(Poll::Pending, |result| Poll::Ready(Ok(result)))
    })
    .await
}

pub(super) fn no_thread(error: io::Error) -> Error {
    Error::failure(None, format!("cannot start a thread: {error}; use fewer workers").into())
}
