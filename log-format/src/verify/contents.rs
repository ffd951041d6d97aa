//! Holds each content to its record's commitment, and each absent one to an erasure.

use std::collections::BTreeMap;

use base64::prelude::{BASE64_STANDARD, Engine};

use super::Fault;
use crate::record::{SALT_LEN, commitment};
use crate::{ContentRef, Record};

/// The content of the record before it, which matches that record's commitment.
pub struct Content {
    pub salt: [u8; SALT_LEN],
    pub bytes: Vec<u8>,
    pub fingerprint_key: Option<Vec<u8>>,
}

impl Content {
    pub(super) fn decode(salt: &str, content: &str, fingerprint_key: Option<&str>) -> Option<Self> {
        Some(Self {
            salt: BASE64_STANDARD.decode(salt).ok()?.try_into().ok()?,
            bytes: BASE64_STANDARD.decode(content).ok()?,
            fingerprint_key: fingerprint_key.map(|key| BASE64_STANDARD.decode(key)).transpose().ok()?,
        })
    }
}

#[derive(Default)]
pub(super) struct Contents {
    pub matched: u64,
    /// The record just read, while its content line may still follow.
    due: Option<(u64, ContentRef)>,
    /// By content key, the first position whose content is absent and not yet explained.
    absent: BTreeMap<u64, u64>,
}

impl Contents {
    pub fn follow(&mut self, record: &Record) {
        self.give_up();
        for key in &record.erases {
            self.absent.remove(key);
        }
        self.due = record.content.map(|content| (record.position, content));
    }

    pub fn found(&mut self, position: u64, content: Option<Content>) -> Result<Content, Fault> {
        let (_, committed) = self.due.take().filter(|(due, _)| *due == position).ok_or(Fault::Stray)?;
        self.matched += 1;
        content
            .filter(|it| commitment(&it.salt, &it.bytes) == committed.commitment)
            .ok_or(Fault::ContentChanged { position })
    }

    /// The first position whose content is absent, though no record erases it.
    pub fn first_missing(&mut self) -> Option<u64> {
        self.give_up();
        self.absent.values().min().copied()
    }

    fn give_up(&mut self) {
        if let Some((position, content)) = self.due.take() {
            self.absent.entry(content.key).or_insert(position);
        }
    }
}
