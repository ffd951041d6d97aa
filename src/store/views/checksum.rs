//! Ends each stored value, since redb checks nothing on a read and rows decide who may do what.

fn checksum(key: &[u8], value: &[u8]) -> [u8; 4] {
    let mut hasher = crc32fast::Hasher::new();
    hasher.update(key);
    hasher.update(value);
    hasher.finalize().to_le_bytes()
}

pub fn sealed(key: &[u8], value: &[u8]) -> Vec<u8> {
    [value, &checksum(key, value)].concat()
}

pub fn checked<'a>(key: &[u8], stored: &'a [u8]) -> Result<&'a [u8], redb::Error> {
    let sound = stored.split_last_chunk().filter(|(value, sum)| checksum(key, value) == **sum);
    sound.map(|(value, _)| value).ok_or_else(|| redb::Error::Corrupted("a row fails its checksum".into()))
}
