//! One-time links to the console. They live in memory only, as each stands for a key's secret.

use std::collections::HashMap;

use docket_contracts::Time;
use docket_log_format::Hash;
use parking_lot::Mutex;

pub const LOGIN_PATH: &str = "/console/login";
pub const LINK_SECONDS: u64 = 300;

#[derive(Default)]
pub struct Links(Mutex<HashMap<Hash, (String, Time)>>);

impl Links {
    pub fn offer(&self, secret: String, now: Time) -> String {
        let (token, mut links) = (hex::encode(rand::random::<[u8; 24]>()), self.0.lock());
        links.retain(|_, (_, end)| now < *end);
        links.insert(Hash::of(&[token.as_bytes()]), (secret, now.plus_seconds(LINK_SECONDS)));
        format!("{LOGIN_PATH}?token={token}")
    }

    pub fn redeem(&self, query: &str, now: Time) -> Option<String> {
        let (_, token) = form_urlencoded::parse(query.as_bytes()).find(|(name, _)| name == "token")?;
        self.0
            .lock()
            .remove(&Hash::of(&[token.as_bytes()]))
            .filter(|(_, end)| now < *end)
            .map(|(secret, _)| secret)
    }
}
