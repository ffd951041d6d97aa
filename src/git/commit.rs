//! Making a commit that is on no branch yet.

use docket_contracts::{Code, Error, Time};

use super::Checkout;

pub struct NewFile<'a> {
    pub path: &'a str,
    pub mode: &'a str,
    pub bytes: &'a [u8],
}

pub struct NewCommit<'a> {
    pub parent: &'a str,
    /// An actor's id.
    pub author: &'a str,
    pub at: Time,
    pub message: &'a str,
    pub files: Vec<NewFile<'a>>,
}

impl Checkout {
    /// Writes the blobs, trees and commit durably, in one process and without the index. Gives the
    /// ids of the commit and of each file's blob.
    pub fn write_commit(
        &self,
        NewCommit { parent, author, at, message, files }: &NewCommit,
    ) -> Result<(String, Vec<String>), Error> {
        let (mut script, seconds, commit_mark) = (Vec::new(), at.millis / 1000, files.len() + 1);
        for (mark, file) in (1..).zip(files) {
            script.extend(
                [format!("blob\nmark :{mark}\ndata {}\n", file.bytes.len()).as_bytes(), file.bytes, b"\n"]
                    .concat(),
            );
        }
        let mut rest = format!(
            "commit refs/docket/draft\nmark :{commit_mark}\nauthor {author} <{author}@docket.invalid> {seconds} +0000\n\
             committer Docket <docket@docket.invalid> {seconds} +0000\ndata {}\n{message}\nfrom {parent}\n",
            message.len()
        );
        for (mark, NewFile { path, mode, .. }) in (1..).zip(files) {
            rest += &format!(
                "M {mode} :{mark} \"{}\"\n",
                path.replace('\\', r"\\").replace('"', "\\\"").replace('\n', r"\n")
            );
        }
        rest += "\n";
        rest.extend((1..=commit_mark).map(|mark| format!("get-mark :{mark}\n")));
        // A branch that is reset to nothing is never written.
        script.extend((rest + "reset refs/docket/draft\n\ndone\n").bytes());

        let printed = self.git("fast-import").args(["--quiet", "--done"]).input(script).text()?;
        let mut ids: Vec<String> = printed.lines().map(String::from).collect();
        let commit = ids.pop().filter(|_| ids.len() == files.len());
        Ok((commit.ok_or_else(|| Code::Unavailable.because("git fast-import made no commit"))?, ids))
    }

    pub(super) fn write_blob(&self, bytes: Vec<u8>) -> Result<String, Error> {
        Ok(self
            .git("hash-object")
            .args(["-w", "--no-filters", "--stdin"])
            .input(bytes)
            .text()?
            .trim_end()
            .to_owned())
    }
}
