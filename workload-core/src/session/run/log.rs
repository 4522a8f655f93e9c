//! Turns the bytes of a log into lines, each once, however often the log is opened.
//!
//! The kubelet stamps each line, but resumes only at a whole second. So the log is asked for from a
//! little earlier, and what was read before is skipped by its stamps.

use std::sync::Arc;

use k8s_openapi::jiff::{SignedDuration, Timestamp};

use super::event::{LogLine, LogSource};

const LONGEST_LINE: usize = 256 << 10;
/// `2006-01-02T15:04:05.999999999-07:00`, and a space.
const LONGEST_STAMP: usize = 36;
/// Standard output and standard error are stamped apart, so a later line may have an earlier stamp.
const DISORDER: SignedDuration = SignedDuration::from_secs(1);

/// How far the log of one container has been read.
#[derive(Debug)]
pub struct LogCursor {
    source: Arc<LogSource>,
    /// The start of a line whose end has not come.
    partial: Vec<u8>,
    /// Whether that is the rest of a long line, and so has no stamp.
    is_continued: bool,
    /// The stamp of the line that is being read.
    stamp: Vec<u8>,
    /// The stamp of the last line given out, and how many in a row had it.
    last: Vec<u8>,
    repeats: usize,
    greatest: Vec<u8>,
    replay: Option<Replay>,
}

/// What is left to skip of a log that was opened again.
#[derive(Debug)]
struct Replay {
    repeats: usize,
    /// If the log has been rotated, the last line never comes. Anything after this is new.
    until: Timestamp,
}

impl LogCursor {
    /// At the start of a log.
    pub fn new(source: Arc<LogSource>) -> Self {
        Self {
            source,
            partial: Vec::new(),
            is_continued: false,
            stamp: Vec::new(),
            last: Vec::new(),
            repeats: 0,
            greatest: Vec::new(),
            replay: None,
        }
    }

    /// The `sinceTime` to ask for, with `timestamps=true`.
    pub fn since(&self) -> Option<Timestamp> {
        parse(&self.last)?.checked_sub(DISORDER).ok()
    }

    /// Says that the bytes to come are the answer to a new request.
    pub fn reopened(&mut self) {
        self.partial.clear();
        self.is_continued = false;
        let until = parse(&self.last).max(parse(&self.greatest));
        let repeats = self.repeats;
        self.replay = until.map(|until| Replay { repeats, until });
    }

    /// Gives out the new lines that these bytes complete.
    pub fn feed(&mut self, mut bytes: &[u8], out: &mut impl FnMut(LogLine)) {
        while let Some(end) = memchr::memchr(b'\n', bytes) {
            let (line, rest) = bytes.split_at(end);
            if self.partial.is_empty() && line.len() <= LONGEST_LINE {
                self.take(line, out);
            } else {
                self.gather(line, out);
                let line = std::mem::take(&mut self.partial);
                self.take(&line, out);
            }
            self.is_continued = false;
            bytes = rest.get(1..).unwrap_or_default();
        }
        self.gather(bytes, out);
    }

    /// Gives out a last line that has no end.
    pub fn flush(&mut self, out: &mut impl FnMut(LogLine)) {
        let line = std::mem::take(&mut self.partial);
        if self.is_continued || split_stamp(&line).is_some_and(|(_, text)| !text.is_empty()) {
            self.take(&line, out);
        }
        self.is_continued = false;
    }

    /// A long line is cut at the same places however its bytes arrive, so a replay skips its pieces.
    fn gather(&mut self, bytes: &[u8], out: &mut impl FnMut(LogLine)) {
        for bytes in bytes.chunks(LONGEST_LINE) {
            self.partial.extend_from_slice(bytes);
            while self.partial.len() > LONGEST_LINE {
                let starts_character = |at: &usize| self.partial[*at] & 0xC0 != 0x80;
                let cut = (LONGEST_LINE - 3..=LONGEST_LINE).rfind(starts_character);
                let rest = self.partial.split_off(cut.unwrap_or(LONGEST_LINE));
                let piece = std::mem::replace(&mut self.partial, rest);
                self.take(&piece, out);
                self.is_continued = true;
            }
        }
    }

    /// A line without a stamp is the kubelet's own complaint, and counts as part of the one before.
    fn take(&mut self, line: &[u8], out: &mut impl FnMut(LogLine)) {
        let mut text = line;
        if let Some((stamp, rest)) = split_stamp(line).filter(|_| !self.is_continued) {
            stamp.clone_into(&mut self.stamp);
            text = rest;
        }
        if self.is_replayed() {
            return;
        }
        if self.stamp == self.last {
            self.repeats += 1;
        } else {
            self.last.clone_from(&self.stamp);
            self.repeats = 1;
            if self.stamp > self.greatest {
                self.greatest.clone_from(&self.stamp);
            }
        }
        let text = String::from_utf8_lossy(text.strip_suffix(b"\r").unwrap_or(text)).into_owned();
        let source = Arc::clone(&self.source);
        out(LogLine { source, text });
    }

    fn is_replayed(&mut self) -> bool {
        let Some(replay) = &mut self.replay else {
            return false;
        };
        let is_old = parse(&self.stamp).is_some_and(|stamp| stamp <= replay.until);
        replay.repeats -= usize::from(self.stamp == self.last);
        if !is_old || replay.repeats == 0 {
            self.replay = None;
        }
        is_old
    }
}

fn split_stamp(line: &[u8]) -> Option<(&[u8], &[u8])> {
    let space = memchr::memchr(b' ', line.get(..LONGEST_STAMP).unwrap_or(line))?;
    let (stamp, rest) = line.split_at(space);
    (stamp.get(4) == Some(&b'-') && stamp.get(10) == Some(&b'T')).then_some((stamp, rest.get(1..)?))
}

fn parse(stamp: &[u8]) -> Option<Timestamp> {
    str::from_utf8(stamp).ok()?.parse().ok()
}
