//! Comparing names the way lenient backends, and people, do, and wording what is found.

use std::borrow::Cow;
use std::fmt::Display;

/// Folds letter case. Through upper case first, because some backends read `ſ` as `s` and `ı` as `i`.
pub fn fold(text: &str) -> Cow<'_, str> {
    if text.bytes().all(|byte| byte.is_ascii() && !byte.is_ascii_uppercase()) {
        return Cow::Borrowed(text);
    }
    let letters = text.chars().flat_map(char::to_uppercase);
    letters.filter_map(|letter| letter.to_lowercase().next()).collect()
}

pub fn same_name(a: &str, b: &str) -> bool {
    a.eq_ignore_ascii_case(b) || (!(a.is_ascii() && b.is_ascii()) && fold(a) == fold(b))
}

/// Says that `name` is no `what`, and what was probably meant.
pub fn unknown<'a>(what: &str, name: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    const MOST_LISTED: usize = 20;
    let known: Vec<&str> = known.into_iter().collect();
    let folded = fold(name);
    let distance = |candidate: &str| strsim::osa_distance(&folded, &fold(candidate));
    let nearest = known.iter().map(|candidate| (distance(candidate), candidate)).min();
    let hint = match nearest {
        Some((distance, nearest)) if distance <= nearest.len().div_ceil(3) => format!("; did you mean `{nearest}`?"),
        Some(_) if known.len() <= MOST_LISTED => format!("; expected one of: {}", known.join(", ")),
        Some(_) => String::new(),
        None => "; none is configured".to_owned(),
    };
    format!("unknown {what} `{}`{hint}", name.escape_debug())
}

/// `1 account`, `2 accounts`.
pub fn counted(count: impl Display, noun: &str) -> String {
    let count = count.to_string();
    format!("{count} {noun}{}", if count == "1" { "" } else { "s" })
}
