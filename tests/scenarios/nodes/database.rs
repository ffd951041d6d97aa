//! A real PostgreSQL on loopback, and a line to it that can go dead.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use crate::support::*;

/// As a URL has it.
pub const PASSWORD: &str = "s3cret%40word";

pub struct Database {
    pub site: Site,
    pub port: u16,
}

pub fn free_port() -> u16 {
    TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port()
}

impl Database {
    pub fn start() -> Self {
        let database = Self { site: Site::new(), port: free_port() };
        std::os::unix::fs::chown(database.site.path(""), user(), None).unwrap();
        database.site.write("password", "s3cret@word");
        database.run("initdb", "-D data -U docket -A scram-sha-256 --pwfile password --no-sync --locale C");
        let settings =
            format!("port = {}\nlisten_addresses = '127.0.0.1'\nunix_socket_directories = ''", database.port);
        database.site.write("data/postgresql.conf", settings);
        database.control("start");
        database
    }

    /// One of PostgreSQL's programs, or another as its user.
    pub fn run(&self, program: &str, arguments: &str) -> String {
        Ran::of(self.command(program).args(arguments.split(' '))).ok()
    }

    fn command(&self, program: &str) -> Command {
        let its_own = Path::new(Ran::of(Command::new("pg_config").arg("--bindir")).ok().trim()).join(program);
        let mut command = Command::new(if its_own.exists() { its_own } else { program.into() });
        user().map(|user| command.uid(user));
        command.current_dir(self.site.path(""));
        command
    }

    pub fn control(&self, arguments: &str) {
        self.run("pg_ctl", &format!("-D data -l log -w {arguments}"));
    }

    pub fn url_at(port: u16) -> String {
        format!("postgres://docket:{PASSWORD}@127.0.0.1:{port}/postgres")
    }

    pub fn url(&self) -> String {
        Self::url_at(self.port)
    }

    pub fn sql(&self, statement: &str) -> String {
        Ran::of(self.command("psql").args(["-XAt", "-d", &self.url(), "-c", statement])).ok().trim().into()
    }

    pub fn set(&self, setting: &str) {
        self.sql(&format!("alter system set {setting}"));
        self.control("reload");
    }
}

impl Drop for Database {
    fn drop(&mut self) {
        let _ = self.command("pg_ctl").args(["-D", "data", "-m", "immediate", "stop"]).output();
    }
}

/// PostgreSQL refuses to run as root.
fn user() -> Option<u32> {
    rustix::process::geteuid()
        .is_root()
        .then(|| Ran::of(Command::new("id").args(["-u", "nobody"])).ok().trim().parse().unwrap())
}

/// While it is dead, what is sent waits in it, and arrives once it is back.
pub struct Line {
    pub port: u16,
    pub is_dead: Arc<AtomicBool>,
}

impl Line {
    pub fn to(database: &Database) -> Self {
        let (listener, port, is_dead) =
            (TcpListener::bind("127.0.0.1:0").unwrap(), database.port, Arc::<AtomicBool>::default());
        let line = Self { port: listener.local_addr().unwrap().port(), is_dead: is_dead.clone() };
        std::thread::spawn(move || {
            for near in listener.incoming().flatten() {
                let Ok(far) = TcpStream::connect(("127.0.0.1", port)) else { continue };
                for (from, to) in [(near.try_clone().unwrap(), far.try_clone().unwrap()), (far, near)] {
                    let is_dead = is_dead.clone();
                    std::thread::spawn(move || carry(from, to, &is_dead));
                }
            }
        });
        line
    }
}

fn carry(mut from: TcpStream, mut to: TcpStream, is_dead: &AtomicBool) {
    let (mut piece, _) = ([0; 16 << 10], to.set_nodelay(true));
    while let Ok(len @ 1..) = from.read(&mut piece) {
        while is_dead.load(SeqCst) {
            std::thread::sleep(std::time::Duration::from_millis(20));
        }
        if to.write_all(&piece[..len]).is_err() {
            break;
        }
    }
    let _ = to.shutdown(Shutdown::Write);
}
