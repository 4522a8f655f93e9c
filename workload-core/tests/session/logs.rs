//! Lines from the bytes of a log, against a model of the kubelet.

use k8s_openapi::jiff::Timestamp;
use proptest::prelude::*;
use workload_core::session::LogLine;
use workload_core::session::driver::LogCursor;

struct Reader(LogCursor, Vec<String>);

impl Reader {
    fn new() -> Self {
        Self(
            LogCursor::new(LogLine::new("p", "c", "").source),
            Vec::new(),
        )
    }

    /// Asks for `log`, and gets the first `bytes` of the answer in chunks. Times are in milliseconds.
    fn read(&mut self, log: &[(i64, String)], bytes: usize, chunk: usize) {
        let since = self.0.since().map_or(0, |since| since.as_second() * 1000);
        let line = |(at, text): &(i64, String)| {
            format!("{:.9} {text}\n", Timestamp::from_millisecond(*at).unwrap())
        };
        let answer: String = log
            .iter()
            .filter(|(at, _)| *at >= since)
            .map(line)
            .collect();
        self.0.reopened();
        for chunk in answer.as_bytes()[..bytes.min(answer.len())].chunks(chunk) {
            self.0.feed(chunk, &mut |line| self.1.push(line.text));
        }
    }
}

proptest! {
    #![proptest_config(crate::pods::seeded())]

    #[test]
    fn each_line_comes_once_wherever_the_connection_breaks(
        // Lines may be equal, share a stamp, and be stamped a little out of order.
        lines in prop::collection::vec((prop::sample::select(&[0, 0, 1, 700, 2500][..]), any::<bool>(), "[aé ]{0,3}"), 1..40),
        breaks in prop::collection::vec((0..600_usize, 1..50_usize), 0..12),
    ) {
        let (mut now, mut skew) = (10_000, 0);
        let stamped = |(step, is_late, text): (i64, bool, String)| {
            if step > 0 {
                (now, skew) = (now + step * 10, if is_late { 15 } else { 0 });
            }
            (now - skew, text)
        };
        let log = lines.into_iter().map(stamped).collect::<Vec<_>>();
        let mut reader = Reader::new();
        for (bytes, chunk) in breaks.into_iter().chain([(usize::MAX, 7); 2]) {
            reader.read(&log, bytes, chunk);
        }
        prop_assert_eq!(reader.1, log.into_iter().map(|(_, text)| text).collect::<Vec<_>>());
    }
}

#[test]
fn a_rotation_loses_no_new_line() {
    let line = |at: i64| (10_000 + at, at.to_string());
    let mut reader = Reader::new();
    reader.read(&[1, 2, 3].map(line), usize::MAX, 9);
    reader.read(&[4, 5].map(line), usize::MAX, 9);
    assert_eq!(reader.1, ["1", "2", "3", "4", "5"]);
}

#[test]
fn a_long_line_comes_in_pieces_and_each_piece_once() {
    let log = [(10_000, "€".repeat(300_000)), (10_001, "end".to_owned())];
    let mut reader = Reader::new();
    reader.read(&log, 600_000, 1000);
    assert_eq!(reader.1.len(), 2);
    reader.read(&log, usize::MAX, usize::MAX);
    assert_eq!(reader.1.len(), 5);
    assert!(reader.1.concat() == format!("{}end", log[0].1));
}

#[test]
fn a_last_line_needs_no_end_and_any_bytes_display_safely() {
    let Reader(mut cursor, mut shown) = Reader::new();
    let mut show = |line: LogLine| shown.push(line.to_string());
    let stamp = b"2026-01-01T01:00:00.000000001+01:00 ";
    cursor.feed(
        &[stamp, &b"a\x1b[2J\tb\r\n"[..], stamp, b"\xff\rc"].concat(),
        &mut show,
    );
    cursor.flush(&mut show);
    assert_eq!(shown, ["[p] a\\u{1b}[2J\tb", "[p] \u{fffd}\\rc"]);
    assert_eq!(
        cursor.since().unwrap().to_string(),
        "2025-12-31T23:59:59.000000001Z"
    );
}
