//! A background task that stops is reported.

use std::time::Duration;

use metergate::supervisor;
use tokio::time::timeout;

/// A process remembers only its first failure, so this is the one test that may cause any.
#[tokio::test]
async fn the_first_task_that_fails_is_reported_by_name() {
    supervisor::spawn("healthy", std::future::pending());
    assert!(timeout(Duration::from_millis(50), supervisor::failure()).await.is_err());

    supervisor::spawn("ledger writer", async { panic!("on purpose") });
    let failure = timeout(Duration::from_secs(30), supervisor::failure()).await.unwrap();
    assert_eq!(failure.to_string(), "the background task `ledger writer` panicked, so this replica stops");

    supervisor::spawn("change feed", async {});
    tokio::task::yield_now().await;
    assert_eq!(supervisor::failure().await, failure);
}
