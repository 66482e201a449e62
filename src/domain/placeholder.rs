//! The names that templates can use, like `<code>` and `<limit.parallel>`.

use std::fmt::{self, Display};

use super::spelling;

#[derive(Clone, Debug, PartialEq)]
pub enum Placeholder {
    Code,
    Message,
    Status,
    RequestId,
    RetryAfter,
    CreditsCharged,
    CreditsRemaining,
    CreditsNeeded,
    Account(AccountFact),
}

/// Something about the caller's account, which is found out only if a template names it.
#[derive(Clone, Debug, PartialEq)]
pub enum AccountFact {
    Name,
    Plan,
    PlanCredits,
    CreditsUsed,
    PeriodStart,
    PeriodEnd,
    Bucket(BucketFact, String),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum BucketFact {
    Limit,
    Used,
    Remaining,
}

const NAMED: [(&str, Placeholder); 14] = [
    ("<code>", Placeholder::Code),
    ("<message>", Placeholder::Message),
    ("<status>", Placeholder::Status),
    ("<request_id>", Placeholder::RequestId),
    ("<retry_after>", Placeholder::RetryAfter),
    ("<credits_charged>", Placeholder::CreditsCharged),
    ("<credits_remaining>", Placeholder::CreditsRemaining),
    ("<credits_needed>", Placeholder::CreditsNeeded),
    ("<account>", Placeholder::Account(AccountFact::Name)),
    ("<plan>", Placeholder::Account(AccountFact::Plan)),
    ("<plan_credits>", Placeholder::Account(AccountFact::PlanCredits)),
    ("<credits_used>", Placeholder::Account(AccountFact::CreditsUsed)),
    ("<period_start>", Placeholder::Account(AccountFact::PeriodStart)),
    ("<period_end>", Placeholder::Account(AccountFact::PeriodEnd)),
];

const OF_BUCKETS: [(&str, BucketFact); 3] =
    [("<limit.", BucketFact::Limit), ("<used.", BucketFact::Used), ("<remaining.", BucketFact::Remaining)];

impl Placeholder {
    /// `None` for ordinary text. One that is misspelt, or is only a part of the text, is an error.
    pub fn parse(text: &str) -> Result<Option<Self>, String> {
        match Self::first_in(text) {
            Some(found) if found.to_string() == text => return Ok(Some(found)),
            Some(found) => return Err(format!("`{found}` stands for a whole value, not for part of a text")),
            None => {}
        }
        let Some(inner) = text.strip_prefix('<').and_then(|inner| inner.strip_suffix('>')) else { return Ok(None) };
        let (name, bucket) = inner.split_once('.').unwrap_or((inner, "BUCKET"));
        if !name.chars().all(|c| c.is_ascii_alphabetic() || c == '_') || !is_bucket_name(bucket) {
            return Ok(None);
        }
        let of_buckets = OF_BUCKETS.map(|(start, _)| format!("{start}{bucket}>"));
        let known = NAMED.map(|(name, _)| name).into_iter().chain(of_buckets.iter().map(String::as_str));
        Err(spelling::unknown("placeholder", text, known))
    }

    pub fn first_in(text: &str) -> Option<Self> {
        let of_bucket = |(start, fact): (&str, BucketFact)| {
            let (bucket, _) = text.split_once(start)?.1.split_once('>')?;
            is_bucket_name(bucket).then(|| Self::Account(AccountFact::Bucket(fact, bucket.to_owned())))
        };
        let named = NAMED.into_iter().find(|(name, _)| text.contains(name)).map(|(_, placeholder)| placeholder);
        named.or_else(|| OF_BUCKETS.into_iter().find_map(of_bucket))
    }

    pub fn is_only_in_refusals(&self) -> bool {
        matches!(self, Self::Code | Self::Message | Self::RetryAfter | Self::CreditsNeeded)
    }

    /// The bucket whose counter has to be read for it.
    pub fn counter(&self) -> Option<&str> {
        match self {
            Self::Account(AccountFact::Bucket(BucketFact::Used | BucketFact::Remaining, bucket)) => Some(bucket),
            _ => None,
        }
    }
}

impl AccountFact {
    /// Whether only the database knows it.
    pub fn is_of_the_period(&self) -> bool {
        matches!(self, Self::CreditsUsed | Self::PeriodStart | Self::PeriodEnd)
    }
}

impl Display for Placeholder {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        if let Self::Account(AccountFact::Bucket(fact, bucket)) = self {
            let start = OF_BUCKETS.iter().find(|(_, own)| own == fact).map_or("", |(start, _)| start);
            return write!(f, "{start}{bucket}>");
        }
        f.write_str(NAMED.into_iter().find(|(_, own)| own == self).map_or("", |(name, _)| name))
    }
}

fn is_bucket_name(text: &str) -> bool {
    text.chars().all(|c| c.is_ascii_alphanumeric() || "_-.".contains(c))
}
