//! Keeps a connection's timers and signals out of the polls that its requests cause.

use std::future::poll_fn;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Context, Poll, Wake, Waker};

/// Runs `future`, but polls it only when it has asked for that, and not each time that its task is
/// polled. It must stay in one task, whose waker it keeps.
pub(super) async fn seldom<F: Future>(future: F) -> F::Output {
    let task = poll_fn(|context| Poll::Ready(context.waker().clone())).await;
    let flag = Arc::new(WakeFlag { is_set: AtomicBool::new(true), task });
    let waker = Waker::from(flag.clone());
    let mut future = pin!(future);
    poll_fn(|_| {
        // The load spares nearly every poll the cost of the swap.
        if flag.is_set.load(Ordering::Acquire) && flag.is_set.swap(false, Ordering::AcqRel) {
            future.as_mut().poll(&mut Context::from_waker(&waker))
        } else {
            Poll::Pending
        }
    })
    .await
}

struct WakeFlag {
    is_set: AtomicBool,
    task: Waker,
}

impl Wake for WakeFlag {
    fn wake(self: Arc<Self>) {
        self.is_set.store(true, Ordering::Release);
        self.task.wake_by_ref();
    }
}

#[tokio::test]
async fn it_is_polled_at_first_and_when_it_is_woken() {
    let (sender, mut receiver) = tokio::sync::oneshot::channel();
    let mut polls = 0;
    let counted = poll_fn(|context| {
        polls += 1;
        std::pin::Pin::new(&mut receiver).poll(context)
    });
    let busy = async {
        for _ in 0..10 {
            tokio::task::yield_now().await;
        }
        sender.send(7)
    };
    assert_eq!(tokio::join!(seldom(counted), busy), (Ok(7), Ok(())));
    assert_eq!(polls, 2);
}
