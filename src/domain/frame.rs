//! As much of WebSocket's framing (RFC 6455, 5.2) as it takes to close a connection between two frames.

use std::borrow::Cow;

use smallvec::SmallVec;

const FINAL: u8 = 0x80;
const OPCODE: u8 = 0x0F;
const CLOSE: u8 = 0x08;
const MASKED: u8 = 0x80;
const MAX_HEADER: usize = 14;
/// A control frame holds 125 bytes, of which the code takes two.
const MAX_REASON: usize = 123;

/// A position in one direction's frames. It keeps no payload, and any bytes are acceptable to it.
#[derive(Default)]
pub struct Cursor {
    /// The part of a header that has come so far.
    header: SmallVec<[u8; MAX_HEADER]>,
    payload_left: u64,
    has_passed_close: bool,
    /// Of text and binary frames, counted as each begins.
    data_bytes: u64,
    /// Those that are not empty, counted as their last frame begins.
    messages: u64,
    is_in_message: bool,
}

/// Why the gateway closes a connection.
pub struct Close {
    code: u16,
    reason: Cow<'static, str>,
}

impl Cursor {
    pub fn is_between_frames(&self) -> bool {
        self.header.is_empty() && self.payload_left == 0
    }

    pub fn has_passed_close(&self) -> bool {
        self.has_passed_close
    }

    pub fn messages_and_bytes(&self) -> (u64, u64) {
        (self.messages, self.data_bytes)
    }

    fn count(&mut self, first_byte: u8, length: u64) {
        if first_byte & OPCODE < CLOSE {
            self.data_bytes = self.data_bytes.saturating_add(length);
            self.is_in_message |= length > 0;
            self.messages += u64::from(first_byte & FINAL != 0 && std::mem::take(&mut self.is_in_message));
        }
    }

    /// Moves over `bytes`, but not past the end of a frame. Returns how many it moved over.
    pub fn advance(&mut self, bytes: &[u8]) -> usize {
        let mut taken = 0;
        while self.payload_left == 0 && taken < bytes.len() {
            self.header.push(bytes[taken]);
            taken += 1;
            if let Some(length) = payload_length(&self.header) {
                self.has_passed_close |= self.header[0] & OPCODE == CLOSE;
                self.count(self.header[0], length);
                self.payload_left = length;
                self.header.clear();
                break;
            }
        }
        let payload = self.payload_left.min((bytes.len() - taken) as u64);
        self.payload_left -= payload;
        taken + payload as usize
    }
}

/// `None` until the header is whole.
fn payload_length(header: &[u8]) -> Option<u64> {
    let [_, second, rest @ ..] = header else { return None };
    let length = if second & MASKED == 0 { rest } else { rest.split_last_chunk::<4>()?.0 };
    match second & !MASKED {
        126 => Some(u16::from_be_bytes(length.try_into().ok()?).into()),
        127 => Some(u64::from_be_bytes(length.try_into().ok()?)),
        short => Some(short.into()),
    }
}

impl Close {
    pub fn normal(reason: impl Into<Cow<'static, str>>) -> Self {
        Self { code: 1000, reason: reason.into() }
    }

    pub fn going_away(reason: impl Into<Cow<'static, str>>) -> Self {
        Self { code: 1001, reason: reason.into() }
    }

    pub fn policy_violation(reason: impl Into<Cow<'static, str>>) -> Self {
        Self { code: 1008, reason: reason.into() }
    }

    pub fn frame(&self, mask: Option<[u8; 4]>) -> Vec<u8> {
        let reason = &self.reason[..self.reason.floor_char_boundary(MAX_REASON)];
        let payload = [&self.code.to_be_bytes(), reason.as_bytes()].concat();
        let mut frame = vec![FINAL | CLOSE, payload.len() as u8 | mask.map_or(0, |_| MASKED)];
        frame.extend(mask.into_iter().flatten());
        frame.extend(payload.iter().zip(mask.unwrap_or_default().iter().cycle()).map(|(byte, key)| byte ^ key));
        frame
    }
}
