//! The prices that apply to one request, and what they make of a response. A job keeps its terms, whatever the
//! configuration becomes.

use std::sync::Arc;

use serde::{Deserialize, Deserializer, Serialize, Serializer};
use smallvec::{SmallVec, smallvec};

use super::count::{Count, Delivery, Figure};
use super::field::Field;
use super::price::MAX_CREDITS;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(into = "Stored", from = "Stored")]
pub struct Terms {
    pub parts: SmallVec<[PartTerms; 1]>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PartTerms {
    /// One, unless a job was continued at another. The dearest counts.
    pub rates: SmallVec<[Rate; 1]>,
    /// The units that are reserved.
    pub asked: i64,
    #[serde(serialize_with = "write_meter", deserialize_with = "read_meter")]
    pub meter: Option<Arc<Meter>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Rate {
    pub base: i64,
    /// Credits a block, extras included.
    pub each: i64,
    /// Units that `base` covers.
    pub included: i64,
    /// Units in a block.
    pub per: i64,
}

/// Where a response says what it delivered.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Meter {
    pub count: Option<Count>,
    pub reported: Option<Figure>,
}

/// What a response said for one part.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Measure {
    pub units: Option<i64>,
    /// In credits.
    pub reported: Option<i64>,
    /// A job's poll was too large to count, and none has been counted since. That costs the whole reservation, or the
    /// largest jobs would be free.
    pub is_too_large: bool,
}

/// What a request or a job comes to.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Bill {
    pub credits: i64,
    pub units: i64,
    /// The backend's own figure replaced a price.
    pub is_reported: bool,
    /// A response lacked its `count`, and so was taken for one unit.
    pub is_uncounted: bool,
}

impl Rate {
    pub fn price(self, units: i64) -> i64 {
        let beyond = units.saturating_sub(self.included).max(0).unsigned_abs();
        let blocks = beyond.div_ceil(self.per.max(1).unsigned_abs()).cast_signed();
        self.base.saturating_add(self.each.saturating_mul(blocks))
    }

    /// Whether it is plainly never cheaper than `other`.
    fn covers(self, other: Self) -> bool {
        self.base >= other.base && self.each >= other.each && self.included <= other.included && self.per == other.per
    }
}

impl Meter {
    pub fn reads_body(&self) -> bool {
        self.count.as_ref().is_some_and(Count::reads_body) || matches!(self.reported, Some(Figure::Field(_)))
    }
}

impl PartTerms {
    pub fn price(&self, units: i64) -> i64 {
        self.rates.iter().map(|rate| rate.price(units)).max().unwrap_or(0)
    }

    pub fn count(&self) -> Option<&Count> {
        self.meter.as_ref()?.count.as_ref()
    }

    pub fn reported(&self) -> Option<&Figure> {
        self.meter.as_ref()?.reported.as_ref()
    }

    pub(super) fn measure(&self, delivery: Delivery) -> Measure {
        Measure {
            units: self.count().and_then(|count| count.units(delivery)),
            reported: self.reported().and_then(|figure| figure.number(delivery)),
            is_too_large: false,
        }
    }

    fn raise_to(&mut self, other: &Self) {
        for rate in &other.rates {
            if !self.rates.iter().any(|own| own.covers(*rate)) {
                self.rates.retain(|own| !rate.covers(*own));
                self.rates.push(*rate);
            }
        }
        self.asked = self.asked.saturating_add(other.asked);
        self.meter = self.meter.take().or_else(|| other.meter.clone());
    }
}

impl Bill {
    /// What to add to the price, where that alone does not explain the charge.
    pub fn remark(self) -> &'static str {
        match self {
            Self { is_reported: true, .. } => "; replaced by the cost that the backend reported",
            Self { is_uncounted: true, .. } => "; the response gave no count, which is one unit",
            _ => "",
        }
    }

    pub(super) fn add(mut self, part: &PartTerms, units: i64, reported: Option<i64>) -> Self {
        self.credits = self.credits.saturating_add(reported.unwrap_or_else(|| part.price(units)));
        self.units = self.units.saturating_add(units.min(part.asked));
        self.is_reported |= reported.is_some();
        self
    }
}

impl Terms {
    /// The price of the units asked for. Past the largest balance, it only has to be unaffordable.
    pub fn reserved(&self) -> i64 {
        self.parts.iter().map(|part| part.price(part.asked)).fold(0, i64::saturating_add).min(MAX_CREDITS + 1)
    }

    /// The units asked for, in all parts.
    pub fn units(&self) -> i64 {
        self.parts.iter().map(|part| part.asked).fold(0, i64::saturating_add)
    }

    /// The charge for a chargeable response, which is never above the reservation.
    pub fn charge(&self, delivery: Delivery) -> Bill {
        let bill = self.parts.iter().fold(Bill::default(), |mut bill, part| {
            let Measure { units, reported, .. } = part.measure(delivery);
            let units = match part.count() {
                Some(Count::Stream(_)) => part.asked,
                Some(count) if !(delivery.is_unread && count.reads_body()) => {
                    bill.is_uncounted |= units.is_none() && reported.is_none();
                    units.unwrap_or(1)
                }
                _ => part.asked,
            };
            bill.add(part, units, reported)
        });
        Bill { credits: bill.credits.min(self.reserved()), ..bill }
    }

    pub fn counts_a_stream(&self) -> bool {
        self.parts.iter().any(|part| part.count().and_then(Count::stream_unit).is_some())
    }

    /// What a job's poll shows, for each part.
    pub fn measure(&self, poll: Delivery) -> Vec<Measure> {
        self.parts.iter().map(|part| part.measure(poll)).collect()
    }

    /// What a job that has ended costs, before its reservations cap that.
    pub fn job_bill(&self, delivered: &[Measure], is_done: bool) -> Bill {
        let at_most = |measure: &Measure| {
            if measure.is_too_large { Measure { units: Some(i64::MAX), ..*measure } } else { *measure }
        };
        let measures = delivered.iter().map(at_most).chain(std::iter::repeat(Measure::default()));
        let parts = self.parts.iter().zip(measures);
        let is_counted = self.parts.iter().any(|part| part.count().is_some());
        let has_delivered = parts.clone().any(|(part, measure)| {
            if is_counted { part.count().and(measure.units) } else { measure.reported }.is_some_and(|some| some > 0)
        });
        if !is_done && !has_delivered {
            return Bill::default();
        }
        let bill = parts.fold(Bill::default(), |bill, (part, measure)| {
            let units = match part.count() {
                Some(_) => measure.units.unwrap_or(is_done.into()),
                None if is_done => part.asked,
                None => 0,
            };
            bill.add(part, units, measure.reported)
        });
        // With nothing to go by, each submit keeps all that it reserved.
        if is_counted || bill.is_reported { bill } else { Bill { credits: i64::MAX, ..bill } }
    }

    /// Takes the higher of the two prices, or a cheap submit could be continued with expensive work.
    /// Parts that are measured alike are the same part. They keep their places, by which a job holds their measures.
    pub fn raise_to(&mut self, other: &Self) {
        let is_simple = self.parts.len() == 1 && other.parts.len() == 1;
        let mut unmatched: Vec<_> = (0..self.parts.len()).collect();
        for part in &other.parts {
            match unmatched.iter().position(|at| is_simple || self.parts[*at].meter == part.meter) {
                Some(found) => self.parts[unmatched.remove(found)].raise_to(part),
                None => self.parts.push(part.clone()),
            }
        }
    }
}

fn write_meter<S: Serializer>(meter: &Option<Arc<Meter>>, serializer: S) -> Result<S::Ok, S::Error> {
    meter.as_deref().serialize(serializer)
}

fn read_meter<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Arc<Meter>>, D::Error> {
    Ok(Option::<Meter>::deserialize(deserializer)?.map(Arc::new))
}

/// A replica of format 1 can read only the second form, so it leaves alone a job that it would bill wrongly.
#[derive(Serialize, Deserialize)]
#[serde(untagged)]
enum Stored {
    Parts { parts: SmallVec<[PartTerms; 1]> },
    Simple { each: i64, count: Option<Field>, asked: Option<i64> },
}

impl From<Terms> for Stored {
    fn from(Terms { parts }: Terms) -> Self {
        let simple = match &parts[..] {
            [] => Some(Self::Simple { each: 0, count: None, asked: Some(0) }),
            [part] if part.reported().is_none() => match (&part.rates[..], part.count()) {
                (&[Rate { base: 0, each, included: 0, per: 1 }], None) => {
                    Some(Self::Simple { each, count: None, asked: Some(part.asked) })
                }
                (&[Rate { base: 0, each, included: 0, per: 1 }], Some(Count::Figure(Figure::Field(field)))) => {
                    Some(Self::Simple { each, count: Some(field.clone()), asked: Some(part.asked) })
                }
                _ => None,
            },
            _ => None,
        };
        simple.unwrap_or(Self::Parts { parts })
    }
}

impl From<Stored> for Terms {
    fn from(stored: Stored) -> Self {
        let parts = match stored {
            Stored::Parts { parts } => parts,
            Stored::Simple { asked: Some(0), .. } => SmallVec::new(),
            Stored::Simple { each, count, asked } => smallvec![PartTerms {
                rates: smallvec![Rate { base: 0, each, included: 0, per: 1 }],
                // Format 1 did not keep them, and the reservation caps the charge anyway.
                asked: asked.unwrap_or(i64::MAX),
                meter: count
                    .map(|field| Meter { count: Some(Count::Figure(Figure::Field(field))), reported: None }.into()),
            }],
        };
        Self { parts }
    }
}
