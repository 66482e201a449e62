//! The grammar of JSON. Each function takes the position at which something begins, and returns the one after it.

use smallvec::SmallVec;

use super::strings;

/// An error is the position of the first byte that cannot be there, or the length of a text that ends too early.
pub type Scan<T = usize> = Result<T, usize>;

/// The error for a value that nests too deep, which is no position in any text.
pub const TOO_DEEP: usize = usize::MAX;

/// What follows an opening bracket or an item.
pub enum Next {
    /// An element or a member begins here.
    Item(usize),
    /// The list or the object has ended before this position.
    End(usize),
}

/// A whole value, in which at most `levels` lists and objects may nest.
#[inline(always)]
pub fn value(text: &[u8], at: usize, levels: usize) -> Scan {
    if closer(text, at).is_some() { nested(text, at, levels) } else { scalar(text, at) }
}

/// It keeps its own stack, since a backend's response may nest to any depth.
fn nested(text: &[u8], mut at: usize, levels: usize) -> Scan {
    let (mut outer, mut innermost) = (SmallVec::<[u8; 16]>::new(), 0);
    loop {
        let mut next = match closer(text, at) {
            Some(_) if outer.len() == levels => return Err(TOO_DEEP),
            Some(closer) => {
                outer.push(std::mem::replace(&mut innermost, closer));
                first_item(text, at, closer)
            }
            None => next_item(text, scalar(text, at)?, innermost)?,
        };
        at = loop {
            match next {
                Next::Item(at) if innermost == b'}' => break name(text, at)?.1,
                Next::Item(at) => break at,
                Next::End(end) => match outer.pop() {
                    Some(0) | None => return Ok(end),
                    Some(closer) => (innermost, next) = (closer, next_item(text, end, closer)?),
                },
            }
        };
    }
}

/// The bracket that will close what opens here.
#[inline(always)]
pub fn closer(text: &[u8], at: usize) -> Option<u8> {
    match text.get(at) {
        Some(b'{') => Some(b'}'),
        Some(b'[') => Some(b']'),
        _ => None,
    }
}

#[inline(always)]
pub fn first_item(text: &[u8], bracket: usize, closer: u8) -> Next {
    let at = space(text, bracket + 1);
    if text.get(at) == Some(&closer) { Next::End(at + 1) } else { Next::Item(at) }
}

#[inline(always)]
pub fn next_item(text: &[u8], mut at: usize, closer: u8) -> Scan<Next> {
    loop {
        match text.get(at) {
            Some(b',') => return Ok(Next::Item(space(text, at + 1))),
            Some(byte) if *byte == closer => return Ok(Next::End(at + 1)),
            Some(byte) if is_space(*byte) => at = space(text, at),
            _ => return Err(at),
        }
    }
}

/// A member's name and its colon. Returns where the name ends, and where the value begins.
#[inline(always)]
pub fn name(text: &[u8], at: usize) -> Scan<(usize, usize)> {
    let end = strings::end(text, word(text, at, b"\"")?)?;
    Ok((end, space(text, word(text, space(text, end), b":")?)))
}

#[inline(always)]
pub fn space(text: &[u8], at: usize) -> usize {
    run(text, at, is_space)
}

#[inline(always)]
fn is_space(byte: u8) -> bool {
    matches!(byte, b' ' | b'\t' | b'\r' | b'\n')
}

#[inline(always)]
fn scalar(text: &[u8], at: usize) -> Scan {
    match text.get(at) {
        Some(b'"') => strings::end(text, at + 1),
        Some(b'0'..=b'9') => number(text, at),
        Some(b'-') => number(text, at + 1),
        Some(b't') => word(text, at, b"true"),
        Some(b'f') => word(text, at, b"false"),
        _ => word(text, at, b"null"),
    }
}

/// After its sign.
#[inline(always)]
fn number(text: &[u8], at: usize) -> Scan {
    let mut at = if text.get(at) == Some(&b'0') { at + 1 } else { digits(text, at)? };
    if text.get(at) == Some(&b'.') {
        at = digits(text, at + 1)?;
    }
    if let Some(b'e' | b'E') = text.get(at) {
        at = digits(text, at + 1 + usize::from(matches!(text.get(at + 1), Some(b'+' | b'-'))))?;
    }
    Ok(at)
}

/// One or more. They are taken eight at a time, since the processor cannot predict where a number ends.
#[inline(always)]
fn digits(text: &[u8], mut at: usize) -> Scan {
    const EACH: u64 = u64::from_le_bytes([1; 8]);
    match text.get(at..) {
        Some([b'0'..=b'9', b'0'..=b'9', ..]) => {}
        Some([b'0'..=b'9', ..]) => return Ok(at + 1),
        _ => return Err(at),
    }
    while let Some(bytes) = text[at..].first_chunk() {
        // Digits become 0 to 9. Any other byte has its top bit set, at the latest once 118 is added.
        let values = u64::from_le_bytes(*bytes) ^ (EACH * u64::from(b'0'));
        let others = (values | values.wrapping_add(EACH * 118)) & (EACH * 0x80);
        if others != 0 {
            return Ok(at + others.trailing_zeros() as usize / 8);
        }
        at += 8;
    }
    Ok(run(text, at, |byte| byte.is_ascii_digit()))
}

#[inline(always)]
fn word<const N: usize>(text: &[u8], at: usize, word: &[u8; N]) -> Scan {
    if text.get(at..at + N) == Some(word) { Ok(at + N) } else { Err(at) }
}

#[inline(always)]
fn run(text: &[u8], mut at: usize, belongs: impl Fn(u8) -> bool) -> usize {
    while text.get(at).is_some_and(|byte| belongs(*byte)) {
        at += 1;
    }
    at
}
