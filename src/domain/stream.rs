//! A stream that is charged by what passes: its lines, its bytes or its seconds.

use std::time::Duration;

use super::named::named;
use super::spelling;

named! {
    pub enum StreamUnit {
        Lines = "lines",
        Bytes = "bytes",
        Seconds = "seconds",
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Passed {
    pub lines: i64,
    pub bytes: i64,
    pub time: Duration,
}

/// Counts a stream's lines and bytes, and finds the place where those that are reserved end.
#[derive(Clone, Debug)]
pub struct Gauge {
    lines: i64,
    bytes: i64,
    most_lines: i64,
    most_bytes: i64,
    position: Position,
    /// The last line is followed to its empty line, without which a client would discard the last event.
    is_events: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Position {
    InLine,
    AfterLine,
    AfterEmptyLine,
    /// The next byte is not paid for.
    AtLimit,
}

impl StreamUnit {
    /// `None` if `text` does not begin with `stream:`.
    pub fn parse(text: &str) -> Option<Result<Self, String>> {
        let name = text.to_ascii_lowercase();
        let name = name.strip_prefix("stream:")?.trim();
        let unit = Self::ALL.into_iter().find(|unit| unit.name() == name);
        Some(unit.ok_or_else(|| spelling::unknown("unit of a stream", name, Self::ALL.map(Self::name))))
    }
}

impl Passed {
    pub(super) fn count(self, unit: StreamUnit) -> i64 {
        match unit {
            StreamUnit::Lines => self.lines,
            StreamUnit::Bytes => self.bytes,
            StreamUnit::Seconds => self.time.as_secs().cast_signed() + 1,
        }
    }
}

impl Gauge {
    pub fn new(most_lines: i64, most_bytes: i64, is_events: bool) -> Self {
        Self { lines: 0, bytes: 0, most_lines, most_bytes, position: Position::AfterEmptyLine, is_events }
    }

    /// Counts as much of `data` as may pass, and returns its length.
    pub fn take(&mut self, data: &[u8]) -> usize {
        let room = usize::try_from(self.most_bytes - self.bytes).unwrap_or(usize::MAX);
        let (data, mut taken) = (&data[..data.len().min(room)], 0);
        while taken < data.len() && !self.is_used_up() {
            taken += self.step(&data[taken..]);
        }
        self.bytes += taken as i64;
        taken
    }

    /// For a stream that is counted elsewhere, as a WebSocket's frames are.
    pub fn set(&mut self, lines: i64, bytes: i64) {
        (self.lines, self.bytes) = (lines, bytes);
    }

    pub fn is_used_up(&self) -> bool {
        let has_ended = match self.position {
            Position::InLine => false,
            Position::AfterLine => !self.is_events,
            Position::AfterEmptyLine | Position::AtLimit => true,
        };
        self.bytes >= self.most_bytes || (self.lines >= self.most_lines && has_ended)
    }

    pub fn passed(&self, time: Duration) -> Passed {
        Passed { lines: self.lines, bytes: self.bytes, time }
    }

    /// Moves to the next position, and returns how many bytes lie before it.
    fn step(&mut self, data: &[u8]) -> usize {
        let length;
        (self.position, length) = match (self.position, data.first()) {
            (Position::InLine, _) => {
                memchr::memchr(b'\n', data).map_or((Position::InLine, data.len()), |at| (Position::AfterLine, at + 1))
            }
            (_, Some(b'\n')) => (Position::AfterEmptyLine, 1),
            (position, Some(b'\r')) => (position, 1),
            _ if self.lines >= self.most_lines => (Position::AtLimit, 0),
            _ => {
                self.lines += 1;
                (Position::InLine, 1)
            }
        };
        length
    }
}
