//! Lets the executor cancel a blocking request, without a parameter on every port method.

use parking_lot::{Mutex, MutexGuard};
use std::cell::RefCell;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};
use std::{io, thread};
pub use tokio_util::sync::CancellationToken;

/// The longest that a blocking wait goes without checking for cancellation.
pub const POLL_INTERVAL: Duration = Duration::from_millis(10);

thread_local! {
    static CURRENT_TOKEN: RefCell<Option<CancellationToken>> = const { RefCell::new(None) };
}

/// Runs `action` on this thread, with `token` as the result of `get_current_token`.
pub fn run_cancellable<T>(token: CancellationToken, action: impl FnOnce() -> T) -> T {
    let previous = CURRENT_TOKEN.replace(Some(token));
    let result = action();
    CURRENT_TOKEN.set(previous);
    result
}

/// The token of the request that this thread is performing. Outside a request, one that is never cancelled.
pub fn get_current_token() -> CancellationToken {
    CURRENT_TOKEN.with_borrow(Clone::clone).unwrap_or_default()
}

/// Runs `action` to its end, even if the current request is cancelled.
pub fn run_uncancellable<T>(action: impl FnOnce() -> T) -> T {
    run_cancellable(CancellationToken::new(), action)
}

/// Runs `action`, and cancels it once `timeout` has passed. The second value is whether that happened.
pub fn run_with_timeout<T>(timeout: Duration, action: impl FnOnce() -> T) -> (T, bool) {
    let token = get_current_token().child_token();
    let (finished_sender, finished) = mpsc::channel::<()>();
    let timer_token = token.clone();
    let timer = thread::spawn(move || {
        let has_timed_out = finished.recv_timeout(timeout) == Err(RecvTimeoutError::Timeout);
        if has_timed_out {
            timer_token.cancel();
        }
        has_timed_out
    });
    let result = run_cancellable(token, action);
    drop(finished_sender);
    (result, timer.join().unwrap_or(false))
}

/// Fails with `ErrorKind::Interrupted` if the current request is cancelled.
pub fn check_cancelled() -> io::Result<()> {
    if get_current_token().is_cancelled() {
        return Err(io::Error::new(io::ErrorKind::Interrupted, "the request was cancelled"));
    }
    Ok(())
}

/// Sleeps until `deadline`, or fails as `check_cancelled` does.
pub fn sleep_until(deadline: Instant) -> io::Result<()> {
    while let Some(remaining) = deadline.checked_duration_since(Instant::now()) {
        check_cancelled()?;
        thread::sleep(remaining.min(POLL_INTERVAL));
    }
    Ok(())
}

/// Locks a `mutex` that may be held during a network request, or fails as `check_cancelled` does.
pub fn lock_mutex<T>(mutex: &Mutex<T>) -> io::Result<MutexGuard<'_, T>> {
    loop {
        if let Some(guard) = mutex.try_lock_for(POLL_INTERVAL) {
            return Ok(guard);
        }
        check_cancelled()?;
    }
}
