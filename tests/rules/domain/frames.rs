//! Finding the ends of WebSocket frames.

use metergate::domain::frame::{Close, Cursor};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;

use super::seeded;

fn frame(length: usize, is_masked: bool) -> Vec<u8> {
    let mut frame = match length {
        0..126 => vec![0x82, length as u8],
        126..65_536 => [&[0x82, 126][..], &(length as u16).to_be_bytes()].concat(),
        _ => [&[0x82, 127][..], &(length as u64).to_be_bytes()].concat(),
    };
    frame[1] |= u8::from(is_masked) << 7;
    // The mask and the payload look like the starts of close frames.
    frame.resize(frame.len() + if is_masked { 4 } else { 0 } + length, 0x88);
    frame
}

#[test]
fn a_close_frame_has_its_code_and_reason_and_is_recognised() {
    let close = Close::going_away("bye");
    assert_eq!(close.frame(None), b"\x88\x05\x03\xe9bye");
    assert_eq!(close.frame(Some([1, 0, 0, 1])), b"\x88\x85\x01\0\0\x01\x02\xe9bxd");

    let (longest, mut cursor) = (Close::policy_violation("é".repeat(100)).frame(None), Cursor::default());
    assert_eq!((cursor.advance(&longest), longest[1]), (126, 124));
    assert!(cursor.is_between_frames() && cursor.has_passed_close());
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn every_end_is_found_however_the_bytes_arrive(
        shapes in vec((select(&[0, 1, 125, 126, 300, 65_535, 65_536][..]), any::<bool>()), 1..5),
        reads in vec(select(&[1, 2, 3, 7, 9000][..]), 1..4),
    ) {
        let frames: Vec<_> = shapes.into_iter().map(|(length, is_masked)| frame(length, is_masked)).collect();
        let (bytes, mut cursor, mut reads) = (frames.concat(), Cursor::default(), reads.into_iter().chain([5000]).cycle());
        let (mut start, mut at, mut found) = (0, 0, Vec::new());
        while at < bytes.len() {
            at += cursor.advance(&bytes[at..bytes.len().min(at + reads.next().unwrap())]);
            if cursor.is_between_frames() {
                found.push(at - std::mem::replace(&mut start, at));
            }
        }
        prop_assert_eq!(found, frames.iter().map(Vec::len).collect::<Vec<_>>());
        prop_assert!(!cursor.has_passed_close());
    }
}
