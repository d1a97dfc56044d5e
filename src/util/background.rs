//! A thread that works through a queue beside the loop. Dropping it waits until the queue is empty.

use std::sync::mpsc::{self, Receiver, Sender};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

pub struct Background<T>(Option<(Sender<T>, JoinHandle<()>)>);

impl<T: Send + 'static> Background<T> {
    /// `handle` gets each task, and the tasks that wait behind it.
    pub fn start(mut handle: impl FnMut(T, &Receiver<T>) + Send + 'static) -> Self {
        let (sender, queue) = mpsc::channel();
        Self(Some((sender, std::thread::spawn(move || queue.iter().for_each(|task| handle(task, &queue))))))
    }

    /// Waits at most `timeout` for the queue to empty, and returns whether it did. The thread is not stopped.
    pub fn finish_within(mut self, timeout: Duration) -> bool {
        let Some((sender, thread)) = self.0.take() else { return true };
        drop(sender);
        let started = Instant::now();
        while !thread.is_finished() && started.elapsed() < timeout {
            std::thread::sleep(Duration::from_millis(1));
        }
        thread.is_finished()
    }

    pub fn send(&self, task: T) {
        if let Some((sender, _)) = &self.0 {
            let _ = sender.send(task);
        }
    }
}

impl<T> Drop for Background<T> {
    fn drop(&mut self) {
        if let Some((sender, thread)) = self.0.take() {
            drop(sender);
            let _ = thread.join();
        }
    }
}
