//! Reads a body into memory.

use bytes::Bytes;
use http_body::Body;
use http_body_util::BodyExt;

use crate::domain::refusal::Refusal;

/// The most that is set aside on the strength of a `Content-Length`.
const LARGEST_RESERVATION: usize = 32 << 20;

pub enum Gathered<B: Body> {
    Whole(Bytes),
    /// It is over the limit.
    Start(Bytes, B),
    Failed(B::Error),
    OverBudget,
}

/// Adds `body` to what is already `gathered`. `hold` is told of each byte as it comes, so a mere claim of size takes no room.
pub async fn gather<B>(
    mut gathered: Vec<u8>,
    mut body: B,
    limit: usize,
    mut hold: impl FnMut(usize) -> Result<(), Refusal>,
) -> Gathered<B>
where
    B: Body<Data = Bytes> + Unpin,
{
    let expected = usize::try_from(body.size_hint().lower()).unwrap_or(usize::MAX).saturating_add(gathered.len());
    while expected.max(gathered.len()) <= limit {
        let data = match body.frame().await {
            Some(Ok(frame)) => frame.into_data().unwrap_or_default(),
            Some(Err(error)) => return Gathered::Failed(error),
            None => return Gathered::Whole(gathered.into()),
        };
        if hold(data.len()).is_err() {
            return Gathered::OverBudget;
        }
        if gathered.is_empty() && body.is_end_stream() {
            return Gathered::Whole(data);
        }
        // Pages that are reserved and not yet written cost no memory.
        gathered.reserve(expected.min(LARGEST_RESERVATION).saturating_sub(gathered.len()));
        gathered.extend_from_slice(&data);
    }
    Gathered::Start(gathered.into(), body)
}
