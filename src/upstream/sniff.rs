//! Reads just enough of a vaguely labelled response to tell whether it is a JSON document.

use std::io::Write;
use std::time::Duration;

use flate2::write::MultiGzDecoder;
use http_body::Body;
use http_body_util::BodyExt;
use tokio::time::timeout;

use super::content::Content;
use super::media::Coding;
use super::{Download, Failure};
use crate::domain::refusal::Refusal;
use crate::domain::sniff::{Guess, Sniffer};

/// A document's end follows its last line at once. After a longer pause, that line was the first of a stream.
const LONGEST_PAUSE: Duration = Duration::from_millis(500);
/// Before and after gzip. Only white space can leave the question open for this long.
const MOST_READ: usize = 1 << 20;

/// Returns the body, of which nothing is lost, and whether it is worth reading as a document.
pub async fn sniff(
    mut download: Download,
    coding: Coding,
    mut hold: impl FnMut(usize) -> Result<(), Refusal>,
) -> Result<(Content, bool), Failure> {
    let (mut sniffer, mut start, mut unzipped) = (Sniffer::default(), Vec::new(), 0);
    let mut decoder = (coding == Coding::Gzip).then(|| MultiGzDecoder::new(Vec::new()));
    while !sniffer.guess().is_final() && start.len().max(unzipped) <= MOST_READ {
        let may_be_a_stream = sniffer.guess() == Guess::OneValue && download.size_hint().exact().is_none();
        let Ok(frame) = timeout(if may_be_a_stream { LONGEST_PAUSE } else { Duration::MAX }, download.frame()).await
        else {
            break;
        };
        let Some(frame) = frame else { return Ok((Content::whole(start.into()), sniffer.guess() != Guess::Blank)) };
        let data = frame?.into_data().unwrap_or_default();
        hold(data.len()).map_err(|_| Failure::OverBudget)?;
        start.extend_from_slice(&data);
        let Some(decoder) = &mut decoder else {
            sniffer.feed(&data);
            continue;
        };
        // Each write unpacks a bounded amount.
        let mut zipped = &data[..];
        while !zipped.is_empty() && !sniffer.guess().is_final() && unzipped <= MOST_READ {
            let Ok(taken @ 1..) = decoder.write(zipped).and_then(|taken| decoder.flush().map(|()| taken)) else {
                return Ok((Content::begun(start.into(), download), false));
            };
            let plain = std::mem::take(decoder.get_mut());
            sniffer.feed(&plain);
            (zipped, unzipped) = (&zipped[taken..], unzipped + plain.len());
        }
    }
    Ok((Content::begun(start.into(), download), sniffer.guess() == Guess::Document))
}
