//! Lines of a file of any size, in bounded memory. A huge line is passed over.

use std::fs::File;
use std::io::{BufRead, BufReader, Read, Seek, SeekFrom};
use std::path::Path;

const MAX_LINE: usize = 2 << 20;
/// Forwards, a prompt must not be missed for the pictures in it. The API takes no request of this size.
const MAX_PROMPT_LINE: usize = 64 << 20;
const FIRST_CHUNK: usize = 8 << 10;
const MAX_CHUNK: usize = 128 << 10;

/// Calls `each` with every whole line from `offset` on, and the offset after it, until it returns false. Returns the
/// offset to go on from.
pub fn forwards(path: &Path, mut offset: u64, mut each: impl FnMut(&[u8], u64) -> bool) -> u64 {
    let longer = std::fs::metadata(path).is_ok_and(|file| file.is_file() && file.len() > offset);
    let Some(mut file) = longer.then(|| File::open(path).ok()).flatten() else { return offset };
    if file.seek(SeekFrom::Start(offset)).is_err() {
        return offset;
    }
    let mut reader = BufReader::with_capacity(MAX_CHUNK, file);
    let mut line = Vec::new();
    loop {
        line.clear();
        let read = reader.by_ref().take(MAX_PROMPT_LINE as u64).read_until(b'\n', &mut line).unwrap_or(0);
        if line.ends_with(b"\n") {
            offset += read as u64;
            if !each(&line, offset) {
                return offset;
            }
        } else if read == MAX_PROMPT_LINE {
            offset += (read + reader.skip_until(b'\n').unwrap_or(0)) as u64;
        } else {
            return offset;
        }
    }
}

/// The line that begins at `offset`.
pub fn at(path: &Path, offset: u64) -> Option<Vec<u8>> {
    let mut found = None;
    forwards(path, offset, |line, _| found.replace(line.to_vec()).is_some());
    found
}

/// The first answer that `look` gives, going back through at most so many bytes.
pub fn find_last<T>(path: &Path, bytes: u64, mut look: impl FnMut(&[u8]) -> Option<T>) -> Option<T> {
    let length = std::fs::metadata(path).ok().filter(|file| file.is_file())?.len();
    let mut lines = Backwards::new(File::open(path).ok()?, length, length.saturating_sub(bytes));
    loop {
        if let Some(found) = look(lines.next()?) {
            return Some(found);
        }
    }
}

/// The lines that end after `floor`, last first.
pub struct Backwards {
    file: File,
    floor: u64,
    /// Where the next line ends.
    end: u64,
    /// The bytes of the file from `start` on.
    window: Vec<u8>,
    start: u64,
    chunk: usize,
}

impl Backwards {
    pub fn new(file: File, length: u64, floor: u64) -> Self {
        Self { file, floor, end: length, window: Vec::new(), start: length, chunk: FIRST_CHUNK }
    }

    /// Where the line that was returned last begins, or one byte before that.
    pub fn offset(&self) -> u64 {
        self.end
    }

    fn load(&mut self, start: u64, end: u64) -> Option<()> {
        self.window.resize((end - start) as usize, 0);
        self.start = start;
        ctxswitch_sys::file::read_exact_at(&self.file, &mut self.window, start).ok()
    }

    pub fn next(&mut self) -> Option<&[u8]> {
        loop {
            let end = Some(self.end).filter(|end| *end > self.floor)?;
            let mut searched = end;
            let begin = loop {
                let unsearched = &self.window[..searched.saturating_sub(self.start) as usize];
                match memchr::memrchr(b'\n', unsearched) {
                    Some(index) => break self.start + index as u64 + 1,
                    None if self.start == 0 => break 0,
                    None if self.start + (MAX_LINE as u64) < self.floor => return None,
                    None => {
                        searched = self.start;
                        self.load(searched.saturating_sub(self.chunk as u64), searched)?;
                        self.chunk = (self.chunk * 2).min(MAX_CHUNK);
                    }
                }
            };
            self.end = begin.saturating_sub(1);
            if begin == end || end - begin > MAX_LINE as u64 {
                continue;
            }
            if end > self.start + self.window.len() as u64 {
                self.load(self.start, end)?;
            }
            return self.window.get((begin - self.start) as usize..(end - self.start) as usize);
        }
    }
}
