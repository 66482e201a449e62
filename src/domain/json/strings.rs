//! Checks a string and finds its end, 64 bytes at a time. Scraped pages are mostly strings, and full of escapes.

use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch, u8x64};

const BLOCK: usize = 64;
/// Most names, and many values, end within this many bytes. For those, a block is not worth setting up.
const SHORT: usize = 16;
/// What may follow a backslash, besides `u` and four digits.
const ESCAPES: [u8; 8] = *br#""\/bfnrt"#;

/// The position after the closing quote, given the one after the opening quote. An error is that of the wrong byte.
#[inline(always)]
pub fn end(text: &[u8], start: usize) -> Result<usize, usize> {
    let mut at = start;
    while at < start + SHORT {
        match text.get(at) {
            Some(b'"') => return Ok(at + 1),
            Some(b'\\') if text.get(at + 1).is_some_and(|next| ESCAPES.contains(next)) => at += 2,
            Some(b'\\' | ..b' ') | None => break,
            Some(_) => at += 1,
        }
    }
    end_of_any(text, at)
}

#[inline(never)]
fn end_of_any(text: &[u8], at: usize) -> Result<usize, usize> {
    dispatch!(Level::new(), simd => end_by_blocks(simd, text, at))
}

/// All that this calls is inlined, so that it is compiled for the instructions that `simd` stands for.
#[inline(always)]
fn end_by_blocks<S: Simd>(simd: S, text: &[u8], mut at: usize) -> Result<usize, usize> {
    let mut escapes = Escapes::default();
    loop {
        let block = Block::load(simd, &text[at..]);
        let (escaped, wrong_escapes) = escapes.read(block);
        let (quotes, wrong) = (block.any_of(*b"\"") & !escaped, block.within(0, 0x1f) | wrong_escapes);
        if quotes | wrong != 0 {
            let first = (quotes | wrong).trailing_zeros() as usize;
            return if wrong >> first & 1 == 0 { Ok(at + first + 1) } else { Err(at + first) };
        }
        at += BLOCK;
    }
}

/// Its methods return a bit for each of its bytes, the lowest for the first.
#[derive(Clone, Copy)]
struct Block<S: Simd>(u8x64<S>);

impl<S: Simd> Block<S> {
    /// Past the end of `text` it holds zeros, which no string may.
    #[inline(always)]
    fn load(simd: S, text: &[u8]) -> Self {
        if let Some(bytes) = text.first_chunk() {
            return Self(u8x64::load_array_ref(simd, bytes));
        }
        let mut padded = [0; BLOCK];
        padded[..text.len()].copy_from_slice(text);
        Self(u8x64::load_array(simd, padded))
    }

    #[inline(always)]
    fn any_of<const N: usize>(self, bytes: [u8; N]) -> u64 {
        let mut found = self.0.simd_eq(bytes[0]);
        for byte in &bytes[1..] {
            found |= self.0.simd_eq(*byte);
        }
        found.to_bitmask()
    }

    #[inline(always)]
    fn within(self, first: u8, last: u8) -> u64 {
        (self.0 - first).simd_le(last - first).to_bitmask()
    }
}

/// What an escape at the end of one block asks of the first bytes of the next.
#[derive(Default)]
struct Escapes {
    escaped: u64,
    hex_digits: u64,
}

impl Escapes {
    /// Returns the bytes that a backslash escapes, and those that make an escape invalid.
    #[inline(always)]
    fn read<S: Simd>(&mut self, block: Block<S>) -> (u64, u64) {
        let escaped = self.escaped_by(block.any_of(*b"\\"));
        // HTML has hardly any others.
        let rare = escaped & !block.any_of(*b"\"n");
        if rare | self.hex_digits == 0 {
            return (escaped, 0);
        }
        let unicode = u128::from(rare & block.any_of(*b"u"));
        let digits = unicode << 1 | unicode << 2 | unicode << 3 | unicode << 4 | u128::from(self.hex_digits);
        self.hex_digits = (digits >> BLOCK) as u64;
        let is_hex = block.within(b'0', b'9') | block.within(b'a', b'f') | block.within(b'A', b'F');
        (escaped, (rare & !block.any_of(ESCAPES) & !(unicode as u64)) | (digits as u64 & !is_hex))
    }

    /// In a run of backslashes the first, the third and so on each escape the next byte.
    #[inline(always)]
    fn escaped_by(&mut self, backslashes: u64) -> u64 {
        const ODD: u64 = 0xaaaa_aaaa_aaaa_aaaa;
        let runs = backslashes & !self.escaped;
        // The subtraction borrows through each run, and leaves alternate bits set from its first, odd or even.
        let alternate = (runs << 1 | ODD).wrapping_sub(runs) ^ ODD;
        let escaped = alternate ^ (backslashes | self.escaped);
        self.escaped = (alternate & backslashes) >> (BLOCK - 1);
        escaped
    }
}
