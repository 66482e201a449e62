//! `when` and `plans`: the one kind of condition that prices, refusals, buckets and upstreams share.
//!
//! All that a route's conditions test is gathered in one `TestSet`. A request is read against it once, and each condition
//! then only looks up its tests in the `Reading`.

use std::fmt::{self, Display, Write};

use http::{HeaderName, HeaderValue};
use smallvec::SmallVec;

use super::field::RequestField;
use super::host::HostPattern;
use super::literal::Literal;

/// The default fits every request.
#[derive(Clone, Debug, Default)]
pub struct Condition {
    /// One of these must fit, if there are any.
    pub alternatives: Vec<Alternative>,
    /// None means all.
    pub plans: Vec<String>,
}

/// A map under `when`. Each entry must fit, which it does if any of its tests passes.
pub type Alternative = Vec<Vec<TestId>>;

/// Rows, of which the first that fits decides.
#[derive(Clone, Debug, Default)]
pub struct Table<T> {
    pub rows: Vec<(Condition, T)>,
    pub otherwise: T,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct TestId(pub(super) usize);

/// A bucket's `by`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct KeyId(pub(super) usize);

#[derive(Clone, Debug, PartialEq)]
pub enum Test {
    Is(Literal),
    Above(f64),
    Present(bool),
    Host(HostPattern),
}

/// What a key takes from each value.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Key {
    Value,
    Site,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Source {
    Field(RequestField),
    Header(HeaderName),
}

#[derive(Debug, Default)]
pub struct TestSet {
    pub(super) inputs: Vec<Input>,
    /// By `TestId`: the input, and the test's place in it.
    pub(super) tests: Vec<(usize, usize)>,
    pub(super) keys: usize,
}

/// One field or header, with all that is asked about it.
#[derive(Debug)]
pub(super) struct Input {
    pub source: Source,
    pub tests: Vec<(TestId, Test)>,
    pub keys: Vec<(KeyId, Key)>,
}

/// What one request showed.
#[derive(Debug, Default)]
pub struct Reading {
    pub(super) passed: SmallVec<[bool; 16]>,
    pub(super) keys: Vec<Vec<String>>,
    /// Tested headers that the backend must get in this spelling.
    pub headers: Vec<(HeaderName, HeaderValue)>,
}

/// All that conditions are judged by.
#[derive(Clone, Copy)]
pub struct Facts<'a> {
    pub tests: &'a TestSet,
    pub reading: &'a Reading,
    pub plan: &'a str,
}

impl Condition {
    pub fn is_always(&self) -> bool {
        self.alternatives.is_empty() && self.plans.is_empty()
    }

    pub fn fits(&self, facts: Facts) -> bool {
        self.allows_plan(facts.plan) && (self.alternatives.is_empty() || self.fitting(facts.reading).is_some())
    }

    pub fn allows_plan(&self, plan: &str) -> bool {
        self.plans.is_empty() || self.plans.iter().any(|own| own == plan)
    }

    /// All that would make a request fit, like `render_js and proxy=premium, or url on example.com`.
    pub fn describe(&self, tests: &TestSet) -> String {
        let label = |id: &TestId| {
            let ((source, test), mut text) = (tests.get(*id), String::new());
            // Writing to a string cannot fail.
            let _ = test.write_label(source, &mut text);
            text
        };
        let entry = |ids: &Vec<TestId>| ids.iter().map(label).collect::<Vec<_>>().join(" or ");
        let alternative = |entries: &Alternative| entries.iter().map(entry).collect::<Vec<_>>().join(" and ");
        self.alternatives.iter().map(alternative).collect::<Vec<_>>().join(", or ")
    }

    /// Writes why it fits, like `render_js, proxy=premium: `. It quotes the configuration, and never the request.
    pub fn write_label(&self, facts: Facts, text: &mut impl Write) -> fmt::Result {
        let entries = self.fitting(facts.reading).into_iter().flatten();
        let mut separator = "";
        for id in entries.filter_map(|entry| facts.reading.first_passed(entry)) {
            text.write_str(std::mem::replace(&mut separator, ", "))?;
            let (source, test) = facts.tests.get(id);
            test.write_label(source, text)?;
        }
        if !self.plans.is_empty() {
            write!(text, "{separator}plan {}", facts.plan)?;
        }
        if self.is_always() { Ok(()) } else { text.write_str(": ") }
    }

    /// Whether it plainly fits every request that `other` does.
    pub fn covers(&self, other: &Self, tests: &TestSet) -> bool {
        let covers_entry = |own: &Vec<TestId>, theirs: &Vec<TestId>| {
            theirs.iter().all(|theirs| own.iter().any(|own| tests.covers(*own, *theirs)))
        };
        let covers_alternative = |theirs: &Alternative| {
            let mut own = self.alternatives.iter();
            own.any(|own| own.iter().all(|own| theirs.iter().any(|theirs| covers_entry(own, theirs))))
        };
        let has_plans = !other.plans.is_empty() && other.plans.iter().all(|plan| self.allows_plan(plan));
        let has_requests = || !other.alternatives.is_empty() && other.alternatives.iter().all(covers_alternative);
        (self.plans.is_empty() || has_plans) && (self.alternatives.is_empty() || has_requests())
    }

    fn fitting(&self, reading: &Reading) -> Option<&Alternative> {
        self.alternatives.iter().find(|entries| entries.iter().all(|entry| reading.first_passed(entry).is_some()))
    }
}

impl<T> Table<T> {
    pub fn only(value: T) -> Self {
        Self { rows: Vec::new(), otherwise: value }
    }

    /// The value, and the condition that chose it.
    pub fn select(&self, facts: Facts) -> (&T, Option<&Condition>) {
        let row = self.rows.iter().find(|(when, _)| when.fits(facts));
        row.map_or((&self.otherwise, None), |(when, value)| (value, Some(when)))
    }

    pub fn values(&self) -> impl Iterator<Item = &T> {
        self.rows.iter().map(|(_, value)| value).chain([&self.otherwise])
    }
}

/// The index of each row that an earlier one hides, with the index of that one.
pub fn hidden_rows<T>(rows: &[(Condition, T)], tests: &TestSet) -> impl Iterator<Item = (usize, usize)> {
    rows.iter().enumerate().filter_map(move |(index, (when, _))| {
        Some((index, rows[..index].iter().position(|(earlier, _)| earlier.covers(when, tests))?))
    })
}

impl TestSet {
    pub fn add_test(&mut self, source: &Source, test: Test) -> TestId {
        let at = self.input(source);
        let tests = &mut self.inputs[at].tests;
        if let Some((id, _)) = tests.iter().find(|(_, known)| *known == test) {
            return *id;
        }
        let id = TestId(self.tests.len());
        self.tests.push((at, tests.len()));
        tests.push((id, test));
        id
    }

    pub fn add_key(&mut self, source: &Source, key: Key) -> KeyId {
        let (at, id) = (self.input(source), KeyId(self.keys));
        self.inputs[at].keys.push((id, key));
        self.keys += 1;
        id
    }

    pub fn fields(&self) -> impl Iterator<Item = &RequestField> + Clone {
        self.inputs.iter().filter_map(|input| if let Source::Field(field) = &input.source { Some(field) } else { None })
    }

    pub fn reads_headers(&self) -> bool {
        self.inputs.iter().any(|input| matches!(input.source, Source::Header(_)))
    }

    fn input(&mut self, source: &Source) -> usize {
        self.inputs.iter().position(|input| input.source == *source).unwrap_or_else(|| {
            self.inputs.push(Input { source: source.clone(), tests: Vec::new(), keys: Vec::new() });
            self.inputs.len() - 1
        })
    }

    fn get(&self, id: TestId) -> (&Source, &Test) {
        let (input, at) = self.tests[id.0];
        (&self.inputs[input].source, &self.inputs[input].tests[at].1)
    }

    fn covers(&self, wide: TestId, narrow: TestId) -> bool {
        let ((source, wide), (other_source, narrow)) = (self.get(wide), self.get(narrow));
        source == other_source
            && match (wide, narrow) {
                (Test::Is(wide), Test::Is(narrow)) => wide.fits(narrow.text()),
                (Test::Above(wide), Test::Above(narrow)) => wide <= narrow,
                (Test::Above(wide), Test::Is(narrow)) => narrow.number().is_some_and(|number| number > *wide),
                (Test::Host(wide), Test::Host(narrow)) => wide.covers(narrow),
                (Test::Present(true), Test::Is(narrow)) => narrow.flag() != Some(false),
                (Test::Present(true), Test::Above(_) | Test::Host(_)) => true,
                _ => wide == narrow,
            }
    }
}

impl Reading {
    /// One for each element of a list, and none if the request has no such value.
    pub fn values(&self, key: KeyId) -> &[String] {
        &self.keys[key.0]
    }

    fn first_passed(&self, tests: &[TestId]) -> Option<TestId> {
        tests.iter().copied().find(|id| self.passed[id.0])
    }
}

impl Test {
    fn write_label(&self, source: &Source, text: &mut impl Write) -> fmt::Result {
        match self {
            Self::Is(value) => match value.flag() {
                Some(flag) => Self::Present(flag).write_label(source, text),
                None => write!(text, "{source}={value}"),
            },
            Self::Above(number) => write!(text, "{source} above {number}"),
            Self::Present(true) => write!(text, "{source}"),
            Self::Present(false) => write!(text, "no {source}"),
            Self::Host(pattern) => write!(text, "{source} on {pattern}"),
        }
    }
}

impl Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match self {
            Self::Field(field) => field.name.as_str(),
            Self::Header(name) => name.as_str(),
        })
    }
}
