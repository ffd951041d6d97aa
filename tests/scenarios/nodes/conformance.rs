//! What every log and every vault must do.

use docket::store::log::{Batch, Entry};
use docket::store::postgres::Postgres;
use docket::store::vault::BLANK;
use docket::store::{Folder, Leader, Lease, Manifest, Random, StoreError, Surroundings, new_log_key};
use docket_log_format::Tree;
use pollster::block_on;
use rand::prelude::*;

use super::database::Database;
use crate::support::*;

fn entry(position: u64) -> Entry {
    let mut sealed = vec![0; [0, 100, 400_000][position as usize % 3]];
    SmallRng::seed_from_u64(position).fill_bytes(&mut sealed);
    Entry::new(position, format!("line {position}").into(), &sealed)
}

fn append(to: &Surroundings, tree: &mut Tree, count: u64) -> Result<(), StoreError> {
    let (before, positions) = (tree.root(), tree.size() + 1..=tree.size() + count);
    let records = &positions
        .map(|position| (["activity", "audit"][position as usize % 2], entry(position)))
        .collect::<Vec<_>>();
    records.iter().for_each(|(_, entry)| tree.push(entry.line()));
    block_on(to.log.append(Batch { records, roots: [before, tree.root()], erases: &[] }))
}

fn conform(it: &Surroundings) -> Tree {
    let (Surroundings { log, vault, .. }, mut tree) = (it, Tree::default());
    assert_eq!(block_on(log.recover()).unwrap(), 0);
    [1, 30, 9].into_iter().for_each(|count| append(it, &mut tree, count).unwrap());
    let read = |family, positions: &[u64], budget| block_on(log.read(family, positions, budget));
    for _ in ["as it was written", "packed and opened again"] {
        let all: Vec<_> = (1..=40).collect();
        assert_eq!(read(None, &all, usize::MAX).unwrap(), all.into_iter().map(entry).collect::<Vec<_>>());
        assert_eq!(read(Some("audit"), &[39, 1, 7, 7], usize::MAX).unwrap(), [39, 1, 7, 7].map(entry));
        assert_eq!(read(None, &[3, 4, 5, 6], 1000).unwrap(), [3, 4, 5].map(entry));
        assert_eq!(read(None, &[40, 41], usize::MAX).unwrap_err().position(), Some(41));
        while block_on(log.pack()).unwrap() {}
        block_on(log.close());
        assert_eq!(block_on(log.recover()).unwrap(), 40);
    }

    assert_eq!((vault.recover().unwrap(), vault.slot(1).unwrap()), (0, BLANK));
    vault.put_slots(1, &[[1; 64], [2; 64], [3; 64]]).and_then(|()| vault.sync()).unwrap();
    [2, 3].into_iter().for_each(|id| vault.put_blob(id, &[id as u8; 9000]).unwrap());
    assert_eq!([[3, 99], [3, 99]].map(|ids| vault.destroy(&ids).unwrap()), [true, false]);
    assert_eq!([1, 2, 3].map(|id| vault.slot(id).unwrap()), [[1; 64], [2; 64], BLANK]);
    assert_eq!([2, 3].map(|id| vault.blob(id).unwrap()), [Some(vec![2; 9000]), None]);
    assert_eq!((vault.recover().unwrap(), vault.blob_ids().unwrap()), (3, vec![2]));
    tree
}

#[test]
fn redb_conforms() {
    let site = Site::new();
    let folder = Folder::new(site.path(""));
    Manifest::draft(&folder, &new_log_key(&Random::system())).unwrap();
    conform(&Surroundings::in_folder(&folder, 100_000).unwrap());
}

#[test]
#[ignore = "needs PostgreSQL"]
fn postgresql_conforms_and_takes_no_write_from_a_term_that_has_passed() {
    let database = Database::start();
    let [old, new] =
        ["old", "new"].map(|url| Postgres::at(&database.url().parse().unwrap(), Some(url.into())).unwrap());
    old.store(true).unwrap();
    assert_eq!(
        [&old, &new].map(|it| block_on(it.take()).unwrap().leader),
        [Leader::Here(1), Leader::At(1, "old".into())]
    );
    let [old_ports, new_ports] = [&old, &new].map(Postgres::surroundings);
    let tree = conform(&old_ports);
    append(&old_ports, &mut Tree::default(), 1).expect_err("it is not at the end");

    database.sql("update docket.head set expires_at = now()");
    assert_eq!(block_on(new.take()).unwrap().leader, Leader::Here(2));
    append(&old_ports, &mut tree.clone(), 1).unwrap_err();
    old_ports.vault.put_slots(1, &[[9; 64]]).unwrap_err();
    assert_eq!((old_ports.vault.destroy(&[1]).unwrap(), new_ports.vault.slot(1).unwrap()), (false, [1; 64]));
    append(&new_ports, &mut tree.clone(), 1).unwrap();

    database
        .sql("update docket.records set frames = set_bit(frames, 800, 1 - get_bit(frames, 800)) where last = 8 and family = 'audit'");
    assert_eq!(block_on(new_ports.log.read(None, &[6, 7], usize::MAX)).unwrap_err().position(), Some(7));
}
