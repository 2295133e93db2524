//! Waiting for a future or a condition, in tests that are not async.

use std::sync::LazyLock;
use std::time::Duration;

use tokio::runtime::Runtime;
use tokio::time::Instant;

const DEADLINE: Duration = Duration::from_secs(90);

pub(crate) fn block_on<T>(future: impl Future<Output = T>) -> T {
    static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| Runtime::new().unwrap());
    RUNTIME.block_on(future)
}

/// Polls until `check` succeeds. At the deadline, it fails with what `check` last saw.
#[track_caller]
pub(crate) fn eventually<T>(check: impl FnMut() -> Result<T, String>) -> T {
    within(DEADLINE, check)
}

/// The same for what takes Kubernetes itself a minute or more. It still ends before a pod's default toleration does.
#[track_caller]
pub(crate) fn patiently<T>(check: impl FnMut() -> Result<T, String>) -> T {
    within(DEADLINE * 3, check)
}

#[track_caller]
fn within<T>(deadline: Duration, mut check: impl FnMut() -> Result<T, String>) -> T {
    let began = Instant::now();
    loop {
        let asked = Instant::now();
        match check() {
            Ok(value) => return value,
            Err(seen) => {
                assert!(began.elapsed() < deadline, "still not so after {deadline:?}: {seen}")
            }
        }
        // Polling uses the same cores as the programs under test, so slow checks and long waits poll less often.
        let pause = (asked.elapsed() * 4).max(began.elapsed() / 8);
        std::thread::sleep(pause.clamp(Duration::from_millis(50), Duration::from_millis(400)));
    }
}
