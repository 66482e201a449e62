//! Takes a log's lines without ever waiting for their reader. When the backlog is full, lines are dropped and counted.

use std::io::{self, Write};
use std::sync::{Arc, mpsc};
use std::thread;
use std::time::Duration;

use parking_lot::{Condvar, Mutex};
use prometheus::IntCounter;

use crate::supervisor;

/// Room beyond a full backlog, for the messages that say why a process failed.
const URGENT_RESERVE: usize = 256 << 10;
/// After a write, lines gather for this long, so that a busy gateway makes few system calls.
const GATHERING: Duration = Duration::from_millis(5);
/// How long a stop waits for a reader that may never come.
const FLUSH_TIMEOUT: Duration = Duration::from_secs(1);
/// Linux never splits a write of this size to a pipe, so two logs that share one keep their lines whole.
const ATOMIC_WRITE: usize = 4096;

/// Clones share one backlog.
#[derive(Clone)]
pub struct LogWriter(Arc<Shared>);

struct Shared {
    stream: Mutex<Box<dyn Write + Send>>,
    backlog: Mutex<Vec<u8>>,
    filled: Condvar,
    capacity: usize,
    dropped: IntCounter,
}

impl LogWriter {
    /// `capacity` is the backlog's, in bytes. Nothing reaches `stream` before `start` or `flush`.
    pub fn new(stream: impl Write + Send + 'static, capacity: usize, dropped: IntCounter) -> Self {
        let stream = Mutex::new(Box::new(stream) as _);
        Self(Arc::new(Shared { stream, backlog: Mutex::default(), filled: Condvar::new(), capacity, dropped }))
    }

    pub fn start(&self, name: &'static str) -> io::Result<()> {
        let shared = self.0.clone();
        supervisor::spawn_thread(name, move || {
            let mut spare = Vec::new();
            loop {
                shared.filled.wait_while(&mut shared.backlog.lock(), |backlog| backlog.is_empty());
                shared.drain(&mut spare);
                thread::sleep(GATHERING);
            }
        })
    }

    /// `line` ends with a newline.
    pub fn push(&self, line: &[u8]) {
        self.0.push(line, self.0.capacity);
    }

    /// Like `push`, but a backlog that ordinary lines have filled still takes it.
    pub fn push_urgent(&self, line: &[u8]) {
        self.0.push(line, self.0.capacity + URGENT_RESERVE);
    }

    /// Writes what is left, unless nobody is reading. It has a thread of its own, as the usual one may have died.
    pub fn flush(&self) {
        let (shared, (done, wait)) = (self.0.clone(), mpsc::channel());
        let _ = thread::Builder::new().spawn(move || {
            shared.drain(&mut Vec::new());
            done.send(())
        });
        let _ = wait.recv_timeout(FLUSH_TIMEOUT);
    }

    pub fn dropped(&self) -> &IntCounter {
        &self.0.dropped
    }
}

impl Shared {
    fn push(&self, line: &[u8], capacity: usize) {
        let mut backlog = self.backlog.lock();
        if backlog.len() > capacity {
            return self.dropped.inc();
        }
        backlog.extend_from_slice(line);
        self.filled.notify_one();
    }

    fn drain(&self, spare: &mut Vec<u8>) {
        // Locked first, so that a flush cannot overtake lines that are being written.
        let mut stream = self.stream.lock();
        std::mem::swap(&mut *self.backlog.lock(), spare);
        let mut rest = &spare[..];
        while !rest.is_empty() {
            let last_newline = memchr::memrchr(b'\n', &rest[..rest.len().min(ATOMIC_WRITE)]);
            let end = last_newline.or_else(|| memchr::memchr(b'\n', rest)).map_or(rest.len(), |at| at + 1);
            let (lines, later) = rest.split_at(end);
            if stream.write_all(lines).is_err() {
                self.dropped.inc_by(memchr::memchr_iter(b'\n', lines).count() as u64);
            }
            rest = later;
        }
        spare.clear();
    }
}

/// For `tracing`, which writes each event in one call.
impl Write for &LogWriter {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        self.push(line);
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use std::io::Read;

    use super::*;
    use crate::supervisor::TaskFailure;

    fn counter() -> IntCounter {
        IntCounter::new("dropped", "Lines.").unwrap()
    }

    #[test]
    fn a_full_backlog_drops_and_counts_all_but_urgent_lines() {
        let (mut reader, stream) = io::pipe().unwrap();
        let writer = LogWriter::new(stream, 5, counter());
        ["one\n", "two\n", "three\n", "four\n"].iter().for_each(|line| writer.push(line.as_bytes()));
        writer.push_urgent(b"fatal\n");
        writer.flush();
        assert_eq!(writer.dropped().get(), 2);
        drop(writer);
        let mut text = String::new();
        reader.read_to_string(&mut text).unwrap();
        assert_eq!(text, "one\ntwo\nfatal\n");
    }

    #[tokio::test]
    async fn a_thread_that_dies_is_reported_to_the_supervisor() {
        struct Panicking;

        impl Write for Panicking {
            fn write(&mut self, _: &[u8]) -> io::Result<usize> {
                panic!("on purpose")
            }

            fn flush(&mut self) -> io::Result<()> {
                Ok(())
            }
        }

        let writer = LogWriter::new(Panicking, 5, counter());
        writer.start("test-log").unwrap();
        writer.push(b"line\n");
        let failure = tokio::time::timeout(Duration::from_secs(30), supervisor::failure()).await;
        assert_eq!(failure, Ok(TaskFailure::Panicked("test-log")));
    }
}
