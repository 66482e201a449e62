//! One call of the script, as bytes. `script.lua` opens with the same layout.

use std::ops::RangeInclusive;

use foldhash::HashMap;

use super::claim::{Claim, Measure, Reading};
use crate::domain::counter::Counter;
use crate::domain::time::Millis;

pub const SCRIPT: &str = include_str!("script.lua");
pub const ROSTER: &[u8] = b"replicas";
/// Lua unpacks fewer than 8,000 values at once, and a claim is up to nine.
pub const MOST_CLAIMS: usize = 800;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    Run = 0,
    /// Replaces all that this replica held with what the call states.
    Join = 1,
    /// Also forgets some stale counters.
    Sweep = 2,
    Leave = 3,
}

/// Who is calling.
#[derive(Clone, Copy, Debug)]
pub struct Member {
    pub replica: i64,
    /// Owns the replica's holds, until it next joins.
    pub lease_id: i64,
    pub sequence: i64,
    /// How many replicas each enforce a share, while Redis is down.
    pub sharers: i64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reply {
    Done {
        now: Millis,
        replicas: i64,
    },
    /// Nothing was done: the replica must join first.
    Stranger,
    /// This call has run before, and its reply is lost.
    Repeat,
}

#[derive(Default)]
pub struct Call {
    pub input: Vec<u8>,
    /// The fields after the roster.
    pub fields: Vec<[u8; Counter::SIZE]>,
    field_positions: HashMap<Counter, i64>,
    term_positions: HashMap<[i64; 6], i64>,
    steps: Vec<u8>,
}

impl Member {
    pub fn generate() -> Self {
        Self { replica: random_id(), lease_id: random_id(), sequence: 0, sharers: 1 }
    }

    pub fn change_lease_id(&mut self) {
        self.lease_id = random_id();
    }
}

/// Small enough to be exact as a double.
fn random_id() -> i64 {
    rand::random_range(1..1 << 53)
}

impl Call {
    /// Reuses this call's buffers. Positions count from 1, as Lua's do.
    pub fn encode(&mut self, mode: Mode, member: Member, steps: &[Vec<Claim>]) {
        self.input.clear();
        self.fields.clear();
        self.field_positions.clear();
        self.term_positions.clear();
        let next_position = |input: &[u8]| (input.len() / size_of::<f64>()) as i64 + 1;
        let mut head = [mode as i64, member.replica, member.lease_id, member.sequence, member.sharers, 0];
        push(&mut self.input, head);
        for step in steps {
            push(&mut self.steps, [step.len() as i64]);
            for claim in step {
                let field = *self.field_positions.entry(claim.counter).or_insert_with(|| {
                    self.fields.push(claim.counter.to_bytes());
                    self.fields.len() as i64 + 1
                });
                let terms = *self.term_positions.entry(terms(claim)).or_insert_with_key(|terms| {
                    let position = next_position(&self.input);
                    push(&mut self.input, *terms);
                    position
                });
                push(&mut self.steps, [field, terms]);
            }
        }
        head[5] = next_position(&self.input);
        self.input.splice(..size_of_val(&head), doubles(head).into_iter().flatten());
        self.input.append(&mut self.steps);
    }
}

fn terms(claim: &Claim) -> [i64; 6] {
    [claim.measure as i64, claim.action as i64, claim.amount, claim.limit, claim.period.millis(), claim.detail]
}

fn doubles<const N: usize>(numbers: [i64; N]) -> [[u8; 8]; N] {
    numbers.map(|number| (number as f64).to_le_bytes())
}

fn push<const N: usize>(bytes: &mut Vec<u8>, numbers: [i64; N]) {
    bytes.extend_from_slice(doubles(numbers).as_flattened());
}

/// Fills in each claim's reading. `None` if the reply does not fit the steps.
pub fn decode(reply: &[u8], steps: &mut [Vec<Claim>]) -> Option<Reply> {
    let mut numbers = reply.as_chunks().0.iter().map(number);
    match [numbers.next()?, numbers.next()?, numbers.next()?] {
        [0, now, replicas] => {
            for claim in steps.iter_mut().flatten() {
                let (left, mark, wait) = (numbers.next()?, numbers.next()?, numbers.next()?);
                let in_slot = if claim.measure == Measure::SlidingWindow { numbers.next()? } else { 0 };
                claim.reading = Reading { left, mark, wait, in_slot };
            }
            Some(Reply::Done { now, replicas })
        }
        [1, ..] => Some(Reply::Stranger),
        _ => Some(Reply::Repeat),
    }
}

/// For a sweep, how many counters of addresses and values it forgot.
pub fn last_number(reply: &[u8]) -> i64 {
    reply.last_chunk().map_or(0, number)
}

/// For a join, the times whose writes the host may have lost, oldest first.
pub fn silences(reply: &[u8]) -> Vec<RangeInclusive<Millis>> {
    let (_, pairs) = reply[..reply.len().saturating_sub(size_of::<f64>())].as_chunks().0.as_rchunks();
    let first = pairs.len().saturating_sub(last_number(reply) as usize);
    pairs[first..].iter().map(|[last_call, end]| number(last_call) + 1..=number(end)).collect()
}

pub(super) fn number(bytes: &[u8; 8]) -> i64 {
    f64::from_le_bytes(*bytes) as i64
}

pub fn is_repeat(reply: &[u8]) -> bool {
    decode(reply, &mut []) == Some(Reply::Repeat)
}
