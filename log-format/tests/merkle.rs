//! The tree and the notes, held to other people's implementations and test data.

use std::fs::File;
use std::path::Path;

use docket_log_format::checkpoint::{KeyError, NoteError};
use docket_log_format::merkle::{
    consistency_path, inclusion_path, leaf_hash, verify_consistency, verify_inclusion,
};
use docket_log_format::{Checkpoint, Hash, SigningKey, Tree, VerifierKey};
use serde_json::Value;
use tlog_tiles::tlog;

#[derive(Default)]
struct Reference(Vec<tlog::Hash>);

impl tlog::HashReader for Reference {
    fn read_hashes(&self, indexes: &[u64]) -> Result<Vec<tlog::Hash>, tlog::Error> {
        Ok(indexes.iter().map(|index| self.0[*index as usize]).collect())
    }
}

fn ours(proof: Vec<tlog::Hash>) -> Vec<Hash> {
    proof.into_iter().map(|hash| Hash(hash.0)).collect()
}

fn roots_of(path: Vec<std::ops::Range<u64>>) -> Vec<Hash> {
    let root = |leaves: std::ops::Range<u64>| {
        let mut tree = Tree::default();
        leaves.for_each(|leaf| tree.push(leaf.to_string().as_bytes()));
        tree.root()
    };
    path.into_iter().map(root).collect()
}

#[test]
fn roots_and_proofs_agree_with_another_implementation() {
    let (mut tree, mut reference) = (Tree::default(), Reference::default());
    let mut roots = vec![tree.root()];
    for size in 1..=40u64 {
        let line = (size - 1).to_string();
        let stored = tlog::stored_hashes(size - 1, line.as_bytes(), &reference).unwrap();
        reference.0.extend(stored);
        tree.push(line.as_bytes());
        let root = tree.root();
        assert_eq!(root.0, tlog::tree_hash(size, &reference).unwrap().0);
        roots.push(root);

        for index in 0..size {
            let proof = ours(tlog::prove_record(size, index, &reference).unwrap());
            assert_eq!(roots_of(inclusion_path(index, size)), proof);
            let leaf = leaf_hash(index.to_string().as_bytes());
            assert!(verify_inclusion(index, &leaf, (size, &root), &proof));
            assert!(!verify_inclusion(index, &leaf_hash(b"other"), (size, &root), &proof));

            let older = index + 1;
            let proof = ours(tlog::prove_tree(size, older, &reference).unwrap());
            assert_eq!(roots_of(consistency_path(older, size)), proof);
            assert!(verify_consistency((older, &roots[older as usize]), (size, &root), &proof));
            assert!(!verify_consistency((older, &roots[index as usize]), (size, &root), &proof));
        }
    }
}

#[test]
fn another_implementation_opens_our_checkpoint_and_signs_with_our_key() {
    let key = SigningKey::new("docket/test", &[7; 32]);
    let checkpoint = Checkpoint { origin: "docket/test".into(), size: 3, root: leaf_hash(b"root") };
    let signed = key.sign(&checkpoint);

    let verifier = signed_note::StandardVerifier::new(&key.verifier().to_string()).unwrap();
    let note = signed_note::Note::from_bytes(signed.as_bytes()).unwrap();
    let (good, _) = note.verify(&signed_note::VerifierList::new(vec![Box::new(verifier)])).unwrap();
    assert_eq!(good.len(), 1);
    let theirs = tlog_tiles::Checkpoint::from_bytes(note.text()).unwrap();
    assert_eq!((theirs.origin(), theirs.size(), theirs.hash().0), ("docket/test", 3, checkpoint.root.0));

    let witness = SigningKey::new("witness", &[8; 32]).to_secret_text();
    let signers =
        [witness, key.to_secret_text()].map(|text| signed_note::StandardSigner::new(&text).unwrap());
    let mut cosigned = signed_note::Note::new(note.text(), &[]).unwrap();
    cosigned.add_sigs(&[&signers[0], &signers[1]]).unwrap();
    assert_eq!(key.verifier().open(str::from_utf8(&cosigned.to_bytes()).unwrap()), Ok(checkpoint));
}

#[test]
fn a_forged_note_or_a_wrong_key_is_named() {
    let key = SigningKey::new("docket/test", &[7; 32]);
    let signed = key.sign(&Checkpoint::of("docket/test", &Tree::default()));
    assert_eq!(key.verifier().open(&signed.replace("\n0\n", "\n1\n")), Err(NoteError::BadSignature));
    assert_eq!(key.verifier().open("hello"), Err(NoteError::NotANote));
    let namesake = SigningKey::new("docket/test", &[9; 32]);
    assert!(matches!(namesake.verifier().open(&signed), Err(NoteError::OtherKey(_))));
    assert_eq!(key.to_secret_text().parse::<VerifierKey>().unwrap_err(), KeyError::Private);
    let renamed = key.verifier().to_string().replace("test", "best");
    assert_eq!(renamed.parse::<VerifierKey>().unwrap_err(), KeyError::Malformed);
}

/// Whether we accept a case's proof; nothing if one of its hashes is not 32 bytes long.
fn accepts(case: &Value) -> Option<bool> {
    let hash = |value: &Value| value.as_str().unwrap().parse::<Hash>().ok();
    let number = |name: &str| case[name].as_u64().unwrap();
    let proof = case["proof"].as_array().into_iter().flatten().map(hash).collect::<Option<Vec<_>>>()?;
    Some(if case.get("leafIdx").is_some() {
        let tree = (number("treeSize"), &hash(&case["root"])?);
        verify_inclusion(number("leafIdx"), &hash(&case["leafHash"])?, tree, &proof)
    } else {
        let (older, newer) = (hash(&case["root1"])?, hash(&case["root2"])?);
        verify_consistency((number("size1"), &older), (number("size2"), &newer), &proof)
    })
}

#[test]
#[ignore = "needs the folder of outside test data in DOCKET_CORPUS"]
fn corpus_of_rfc_6962_proofs() {
    let folder = std::env::var("DOCKET_CORPUS").expect("DOCKET_CORPUS is set");
    let archive = File::open(Path::new(&folder).join("rfc6962.tar.gz")).unwrap();
    let (mut cases, mut valid_with_short_hashes) = (0, 0);
    for entry in tar::Archive::new(flate2::read::GzDecoder::new(archive)).entries().unwrap() {
        let entry = entry.unwrap();
        let path = entry.path().unwrap().display().to_string();
        if path.ends_with(".json") {
            let case: Value = serde_json::from_reader(entry).unwrap();
            let valid = case["wantErr"] == false;
            match accepts(&case) {
                Some(accepted) => assert_eq!(accepted, valid, "{path}"),
                None => valid_with_short_hashes += u32::from(valid),
            }
            cases += 1;
        }
    }
    assert_eq!((cases, valid_with_short_hashes), (196, 1));
}
