//! What is wrong with a file, grouped by kind, so that one error on every line does not hide the others.

use std::fmt::Display;

/// Enough to show a pattern, and few enough to read.
const SHOWN_OF_A_KIND: usize = 3;
const MOST_KINDS: usize = 20;
/// Ends the reading of a stream that has no end.
const MOST_OF_A_KIND: usize = 1_000_000;

pub struct Problems<'a> {
    file: &'a str,
    kinds: Vec<Kind>,
}

struct Kind {
    pattern: String,
    count: usize,
    /// The first few in the file, with their lines.
    shown: Vec<(usize, String)>,
}

impl<'a> Problems<'a> {
    pub fn new(file: &'a str) -> Self {
        Self { file, kinds: Vec::new() }
    }

    pub fn add(&mut self, line: usize, problem: &str) {
        let pattern = pattern(problem);
        let index = self.kinds.iter().position(|kind| kind.pattern == pattern).unwrap_or_else(|| {
            self.kinds.push(Kind { pattern, count: 0, shown: Vec::new() });
            self.kinds.len() - 1
        });
        let kind = &mut self.kinds[index];
        kind.count += 1;
        kind.shown.insert(kind.shown.partition_point(|(other, _)| *other <= line), (line, problem.to_owned()));
        kind.shown.truncate(SHOWN_OF_A_KIND);
    }

    pub fn are_enough(&self) -> bool {
        self.kinds.len() >= MOST_KINDS || self.kinds.iter().any(|kind| kind.count >= MOST_OF_A_KIND)
    }

    /// None if nothing is wrong.
    pub fn report(self) -> Option<String> {
        let lines = self.kinds.into_iter().flat_map(|Kind { count, shown, .. }| {
            let others = count - shown.len();
            let shown = shown.into_iter().map(|(line, problem)| located(self.file, line, problem));
            shown.chain((others > 0).then(|| format!("  and {others} more like this")))
        });
        Some(lines.collect::<Vec<_>>().join("\n")).filter(|report| !report.is_empty())
    }
}

pub fn located(file: &str, line: usize, problem: impl Display) -> String {
    format!("{file}:{line}: {problem}")
}

/// The message without its numbers and quoted values. The fields that it names stay: they come before a colon.
fn pattern(problem: &str) -> String {
    let parts: Vec<_> = problem.split('`').collect();
    let is_field = |index: usize| parts.get(index + 1).is_some_and(|after| after.starts_with(':'));
    let kept = parts.iter().enumerate().filter(|&(index, _)| index % 2 == 0 || is_field(index));
    kept.flat_map(|(_, part)| part.chars()).filter(|c| !c.is_ascii_digit()).collect()
}
