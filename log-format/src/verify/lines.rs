//! The lines of an export, without what editors and shells add: a BOM, CRs and empty lines.

use std::io::{BufRead, Read};

use super::Fault;

/// Room for the largest content in base64; it bounds what a hostile file can make us hold.
pub(super) const MAX_LINE: u64 = 64 << 20;

pub(super) struct Lines<R> {
    source: R,
    buffer: Vec<u8>,
    pub number: u64,
}

impl<R: BufRead> Lines<R> {
    pub fn new(source: R) -> Self {
        Self { source, buffer: Vec::new(), number: 0 }
    }

    /// Moves on to the next line, and says whether there is one.
    pub fn advance(&mut self) -> Result<bool, Fault> {
        self.buffer.clear();
        while self.buffer.is_empty() {
            match self.source.by_ref().take(MAX_LINE).read_until(b'\n', &mut self.buffer)? as u64 {
                0 => return Ok(false),
                MAX_LINE => return Err(Fault::TooLong),
                _ => self.number += 1,
            }
            while self.buffer.pop_if(|byte| matches!(byte, b'\n' | b'\r')).is_some() {}
        }
        Ok(true)
    }

    pub fn current(&self) -> &[u8] {
        self.buffer.strip_prefix("\u{feff}".as_bytes()).filter(|_| self.number == 1).unwrap_or(&self.buffer)
    }
}
