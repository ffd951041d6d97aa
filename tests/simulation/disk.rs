//! A disk that keeps only what it has promised to.
//!
//! At a power cut each unsynced write, and each change to an unsynced folder, is kept, dropped or torn by itself. A
//! failed fsync loses writes that still read back, as on Linux.

use std::collections::BTreeMap;
use std::io::{self, ErrorKind};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use docket::store::{Disk, DiskError, DiskFile, Opening};
use parking_lot::Mutex;
use rand::prelude::*;

const SECTOR: usize = 512;
const PAGE: usize = 4096;
const SIZE: u64 = 1 << 40;

#[derive(Clone, Debug)]
pub struct SimulatedDisk(pub Arc<Mutex<State>>);

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Health {
    #[default]
    Sound,
    /// One write or sync in so many fails.
    Flaky(u32),
    /// Only its reserve is left.
    Low,
    Full,
}

#[derive(Debug)]
pub struct State {
    pub health: Health,
    /// The process ends at the write or sync that makes this 0, and can do nothing from then on.
    pub fuse: Option<u32>,
    /// The paths whose syncs do nothing have this in them.
    pub never_synced: Option<&'static str>,
    random: StdRng,
    root: PathBuf,
    names: Names,
    durable_names: Names,
    renamings: Vec<Renaming>,
}

/// A folder has no file.
type Names = BTreeMap<PathBuf, Option<Arc<Mutex<File>>>>;

/// One change to a folder, which is durable whole or not at all.
#[derive(Debug)]
struct Renaming {
    gone: Option<PathBuf>,
    made: Option<(PathBuf, Option<Arc<Mutex<File>>>)>,
}

#[derive(Debug, Default)]
struct File {
    cached: Bytes,
    durable: Bytes,
    unsynced: Vec<Change>,
}

#[derive(Debug)]
enum Change {
    Write(usize, Vec<u8>),
    Len(usize),
}

/// A sparse file. Its pages are shared until they are written to.
#[derive(Clone, Debug, Default)]
struct Bytes {
    len: usize,
    pages: BTreeMap<usize, Arc<[u8; PAGE]>>,
}

/// The pieces of a range, cut at each multiple of `size`.
fn pieces(Range { start, end }: Range<usize>, size: usize) -> impl Iterator<Item = Range<usize>> {
    (start / size..end.div_ceil(size)).map(move |index| start.max(index * size)..end.min((index + 1) * size))
}

impl Bytes {
    fn read(&self, offset: usize, out: &mut [u8]) {
        for piece in pieces(offset..offset + out.len(), PAGE) {
            let page = self.pages.get(&(piece.start / PAGE)).map_or(&[0; PAGE], |page| page);
            out[piece.start - offset..][..piece.len()]
                .copy_from_slice(&page[piece.start % PAGE..][..piece.len()]);
        }
    }

    fn write(&mut self, offset: usize, bytes: &[u8]) {
        static ZEROS: std::sync::LazyLock<Arc<[u8; PAGE]>> = std::sync::LazyLock::new(|| Arc::new([0; PAGE]));
        for piece in pieces(offset..offset + bytes.len(), PAGE) {
            let (page, new) = (
                self.pages.entry(piece.start / PAGE).or_insert_with(|| ZEROS.clone()),
                &bytes[piece.start - offset..][..piece.len()],
            );
            if page[piece.start % PAGE..][..piece.len()] != *new {
                Arc::make_mut(page)[piece.start % PAGE..][..piece.len()].copy_from_slice(new);
            }
            self.len = self.len.max(piece.end);
        }
    }

    fn apply(&mut self, change: &Change) {
        match *change {
            Change::Write(offset, ref bytes) => self.write(offset, bytes),
            Change::Len(len) => {
                self.pages.split_off(&len.div_ceil(PAGE));
                self.pages
                    .get_mut(&(len / PAGE))
                    .into_iter()
                    .for_each(|page| Arc::make_mut(page)[len % PAGE..].fill(0));
                self.len = len;
            }
        }
    }
}

impl File {
    fn change(&mut self, change: Change) {
        self.cached.apply(&change);
        self.unsynced.push(change);
    }

    fn lose_some(&mut self, random: &mut StdRng) {
        let (kept, tears) = (*[0.0, 0.1, 0.5, 0.9, 1.0].choose(random).unwrap(), random.random());
        for change in self.unsynced.drain(..) {
            match change {
                Change::Write(offset, bytes) if tears => {
                    for sector in
                        pieces(offset..offset + bytes.len(), SECTOR).filter(|_| random.random_bool(kept))
                    {
                        self.durable.write(sector.start, &bytes[sector.start - offset..][..sector.len()]);
                    }
                }
                whole if random.random_bool(kept) => self.durable.apply(&whole),
                _ => {}
            }
        }
    }

    fn forget_cached(&mut self) {
        // The length is the file system's to know, and it does not forget.
        let len = std::mem::replace(&mut self.cached, self.durable.clone()).len;
        self.unsynced.iter().chain([&Change::Len(len)]).for_each(|change| self.cached.apply(change));
    }
}

impl Renaming {
    fn apply(&self, names: &mut Names) {
        self.gone.iter().for_each(|path| drop(names.remove(path)));
        names.extend(self.made.clone());
    }

    fn folder(&self) -> Option<&Path> {
        self.gone.as_ref().or(self.made.as_ref().map(|(path, _)| path))?.parent()
    }
}

impl State {
    pub fn is_off(&self) -> bool {
        self.fuse == Some(0)
    }

    pub fn cut_power(&mut self) {
        for renaming in self.renamings.drain(..) {
            if self.random.random() {
                renaming.apply(&mut self.durable_names);
            }
        }
        let folders = self.durable_names.clone();
        self.durable_names
            .retain(|path, _| path.parent().is_some_and(|it| it == self.root || folders.contains_key(it)));
        self.names = self.durable_names.clone();
        for mut file in self.names.values().flatten().map(|file| file.lock()) {
            file.lose_some(&mut self.random);
            file.cached = file.durable.clone();
        }
    }

    /// As the kernel may at any time.
    pub fn evict(&mut self) {
        self.names.values().flatten().for_each(|file| file.lock().forget_cached());
    }

    pub fn durable_bytes(&self, path: &Path) -> Vec<u8> {
        let Some(Some(file)) = self.durable_names.get(path) else { return Vec::new() };
        let file = file.lock();
        let mut bytes = vec![0; file.durable.len];
        file.durable.read(0, &mut bytes);
        bytes
    }

    fn check_on(&self) -> io::Result<()> {
        if self.is_off() { Err(io::Error::other("the process has ended")) } else { Ok(()) }
    }

    /// Counts a write or a sync, and says whether it is to fail.
    fn begin(&mut self) -> io::Result<bool> {
        self.check_on()?;
        self.fuse = self.fuse.map(|left| left - 1);
        self.check_on()?;
        Ok(matches!(self.health, Health::Flaky(one_in) if self.random.random_ratio(1, one_in)))
    }

    fn rename(&mut self, renaming: Renaming) -> io::Result<()> {
        if self.begin()? {
            return Err(broken());
        }
        if self.health == Health::Full && renaming.gone.is_none() && self.random.random() {
            return Err(ErrorKind::StorageFull.into());
        }
        renaming.apply(&mut self.names);
        self.renamings.push(renaming);
        Ok(())
    }

    fn file(&self, path: &Path) -> io::Result<Arc<Mutex<File>>> {
        self.check_on()?;
        self.names.get(path).cloned().flatten().ok_or(ErrorKind::NotFound.into())
    }

    fn skips_syncing(&self, path: &Path) -> bool {
        self.never_synced.is_some_and(|part| path.to_string_lossy().contains(part))
    }
}

fn broken() -> io::Error {
    io::Error::other("the disk failed")
}

impl SimulatedDisk {
    pub fn new(root: &Path, random: StdRng) -> Self {
        let (health, fuse, never_synced, names, durable_names, renamings) = Default::default();
        let root = root.into();
        Self(Arc::new(Mutex::new(State {
            health,
            fuse,
            never_synced,
            random,
            root,
            names,
            durable_names,
            renamings,
        })))
    }
}

impl Disk for SimulatedDisk {
    fn open(&self, path: &Path, opening: Opening) -> io::Result<Box<dyn DiskFile>> {
        let mut disk = self.0.lock();
        if !disk.names.contains_key(path) && matches!(opening, Opening::Any | Opening::Emptied) {
            disk.rename(Renaming { gone: None, made: Some((path.into(), Some(Arc::default()))) })?;
        }
        let file = disk.file(path)?;
        if opening == Opening::Emptied {
            file.lock().change(Change::Len(0));
        }
        Ok(Box::new(Handle { disk: self.clone(), file, is_never_synced: disk.skips_syncing(path) }))
    }

    fn exists(&self, path: &Path) -> bool {
        self.0.lock().names.contains_key(path)
    }

    fn list(&self, folder: &Path) -> io::Result<Vec<String>> {
        let disk = self.0.lock();
        let inside = disk.names.keys().filter(|path| path.parent() == Some(folder));
        disk.check_on()
            .map(|()| inside.map(|path| path.file_name().unwrap().to_string_lossy().into()).collect())
    }

    fn make_folder(&self, path: &Path) -> io::Result<()> {
        if self.exists(path) {
            Ok(())
        } else {
            self.0.lock().rename(Renaming { gone: None, made: Some((path.into(), None)) })
        }
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        let mut disk = self.0.lock();
        let made = Some((to.into(), Some(disk.file(from)?)));
        disk.rename(Renaming { gone: Some(from.into()), made })
    }

    fn remove_file(&self, path: &Path) -> io::Result<()> {
        let mut disk = self.0.lock();
        disk.file(path).and_then(|_| disk.rename(Renaming { gone: Some(path.into()), made: None }))
    }

    fn sync_folder(&self, path: &Path) -> io::Result<()> {
        let disk = &mut *self.0.lock();
        if disk.begin()? {
            return Err(broken());
        }
        if !disk.skips_syncing(path) {
            disk.renamings
                .extract_if(.., |it| it.folder() == Some(path))
                .for_each(|it| it.apply(&mut disk.durable_names));
        }
        Ok(())
    }

    fn forget_cached(&self, path: &Path) -> io::Result<()> {
        self.0.lock().file(path).map(|file| file.lock().forget_cached())
    }

    fn free_and_total(&self, _: &Path) -> io::Result<(u64, u64)> {
        Ok((if matches!(self.0.lock().health, Health::Low | Health::Full) { 0 } else { SIZE }, SIZE))
    }
}

#[derive(Debug)]
struct Handle {
    disk: SimulatedDisk,
    file: Arc<Mutex<File>>,
    is_never_synced: bool,
}

impl DiskFile for Handle {
    fn len(&self) -> Result<u64, DiskError> {
        self.disk.0.lock().check_on()?;
        Ok(self.file.lock().cached.len as u64)
    }

    fn read(&self, offset: u64, out: &mut [u8]) -> Result<(), DiskError> {
        if offset + out.len() as u64 > self.len()? {
            return Err(io::Error::from(ErrorKind::UnexpectedEof).into());
        }
        self.file.lock().cached.read(offset as usize, out);
        Ok(())
    }

    fn set_len(&self, len: u64) -> Result<(), DiskError> {
        if self.disk.0.lock().begin()? {
            return Err(broken().into());
        }
        self.file.lock().change(Change::Len(len as usize));
        Ok(())
    }

    fn write(&self, offset: u64, data: &[u8]) -> Result<(), DiskError> {
        let (mut disk, mut file, offset) = (self.disk.0.lock(), self.file.lock(), offset as usize);
        // Writes are so many that nearly every fault would otherwise fall among them.
        let is_exposed = disk.random.random_ratio(1, if data.len() > PAGE { 40 } else { 5 });
        let fails = if is_exposed { disk.begin()? } else { disk.check_on().map(|()| false)? };
        let unallocated = pieces(offset..offset + data.len(), PAGE)
            .find(|it| !file.cached.pages.contains_key(&(it.start / PAGE)));
        let (len, result) = match unallocated {
            Some(piece) if disk.health == Health::Full => {
                (piece.start - offset, Err(ErrorKind::StorageFull.into()))
            }
            _ if fails => (disk.random.random_range(0..=data.len()) / PAGE * PAGE, Err(broken())),
            _ => (data.len(), Ok(())),
        };
        file.change(Change::Write(offset, data[..len].into()));
        Ok(result?)
    }

    fn sync_data(&self) -> Result<(), DiskError> {
        let (mut disk, file) = (self.disk.0.lock(), &mut *self.file.lock());
        if disk.begin()? {
            file.lose_some(&mut disk.random);
            return Err(broken().into());
        }
        if !self.is_never_synced {
            file.unsynced
                .drain(..)
                .chain([Change::Len(file.cached.len)])
                .for_each(|change| file.durable.apply(&change));
        }
        Ok(())
    }
}
