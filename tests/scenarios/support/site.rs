use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::path::PathBuf;
use std::process::{Child, Command, ExitStatus, Stdio};

use rustix::process::{Pid, Signal, kill_process};
use tempfile::TempDir;

use super::{ALICE, Caller, Value, eventually, path_variable};

pub const BINARY: &str = env!("CARGO_BIN_EXE_docket");

/// A working folder, with the store at its default place in it.
pub struct Site(TempDir);

impl Site {
    pub fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    pub fn with_settings(toml: &str) -> Self {
        let site = Self::new();
        fs::create_dir(site.data("")).unwrap();
        fs::write(site.data("docket.toml"), toml).unwrap();
        site
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn data(&self, name: &str) -> PathBuf {
        self.path("docket-data").join(name)
    }

    pub fn write(&self, name: &str, bytes: impl AsRef<[u8]>) {
        fs::write(self.path(name), bytes).unwrap();
    }

    pub fn command(&self, arguments: &str) -> Command {
        let mut command = Command::new(BINARY);
        command
            .args(arguments.split_whitespace())
            .current_dir(&self.0)
            .env_clear()
            .env("PATH", path_variable())
            .stdin(Stdio::null());
        command
    }

    pub fn docket(&self, arguments: &str) -> Ran {
        Ran::of(&mut self.command(arguments))
    }

    pub fn serve(&self) -> Server {
        self.serve_with("--cards all --listen 127.0.0.1:0")
    }

    pub fn serve_with(&self, arguments: &str) -> Server {
        self.start(&mut self.command(&format!("serve {arguments}")))
    }

    pub fn start(&self, serve: &mut Command) -> Server {
        let log = File::options().create(true).append(true).open(self.path("server.log")).unwrap();
        let mut child = serve.stdout(Stdio::piped()).stderr(log).spawn().unwrap();
        let mut line = String::new();
        BufReader::new(child.stdout.as_mut().unwrap()).read_line(&mut line).unwrap();
        let Some(url) = line.trim_end().strip_prefix("listening on ") else {
            panic!("the server ended with {}: {}", child.wait().unwrap(), self.server_log());
        };
        Server { child, url: url.to_owned(), keys: self.data("keys") }
    }

    pub fn server_log(&self) -> String {
        fs::read_to_string(self.path("server.log")).unwrap()
    }

    /// Every file of the store, with its bytes.
    pub fn files(&self) -> Vec<(PathBuf, Vec<u8>)> {
        let list = |folder: PathBuf| fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
        let nested = list(self.data(""))
            .flat_map(|path| if path.is_dir() { list(path).collect() } else { vec![path] });
        let mut files: Vec<_> = nested.map(|path| (path.clone(), fs::read(path).unwrap())).collect();
        files.sort();
        files
    }

    /// Whether any file of the store holds the text in the clear.
    pub fn holds(&self, text: &str) -> bool {
        let pattern = regex::bytes::Regex::new(&regex::escape(text)).unwrap();
        self.files().iter().any(|(_, bytes)| pattern.is_match(bytes))
    }
}

/// Killed with SIGKILL when it is dropped.
pub struct Server {
    child: Child,
    pub url: String,
    pub keys: PathBuf,
}

impl Server {
    pub fn address(&self) -> &str {
        self.url.trim_start_matches("http://")
    }

    /// For one that has mounts of its own.
    pub fn seen_from_inside(mut self) -> Self {
        self.keys = format!("/proc/{}/root{}", self.child.id(), self.keys.display()).into();
        self
    }

    pub fn key(&self, name: &str) -> String {
        fs::read_to_string(self.keys.join(format!("{name}.key"))).unwrap().trim().to_owned()
    }

    pub fn stranger(&self) -> Caller {
        Caller::new(&self.url)
    }

    pub fn operator(&self) -> Caller {
        self.stranger().holding(&self.key("operator"))
    }

    /// A human, through the router.
    pub fn alice(&self) -> Caller {
        self.stranger().holding(&self.key("router")).speaking_for(ALICE, "chat")
    }

    /// The one person on a laptop.
    pub fn local_owner(&self) -> Caller {
        self.stranger().holding(&self.key("router")).with("X-Docket-Local-Owner", "chat")
    }

    /// Alice's agent.
    pub fn worker(&self) -> Caller {
        self.stranger().holding(&self.key("worker")).speaking_for(ALICE, "worker")
    }

    /// Makes a key, and gives its id and its secret.
    pub fn issue_key(&self, key: Value) -> (String, String) {
        let issued = self.operator().post("/admin/v1/keys", &key).expect(201);
        ["id", "key"].map(|field| issued[field].as_str().unwrap().to_owned()).into()
    }

    /// Makes a key, and gives its id and a caller who holds it.
    pub fn add_key(&self, key: Value) -> (String, Caller) {
        let (id, secret) = self.issue_key(key);
        (id, self.stranger().holding(&secret))
    }

    /// Only Linux tells.
    pub fn resident_megabytes(&self) -> Option<u64> {
        let status = fs::read_to_string(format!("/proc/{}/status", self.child.id())).ok()?;
        let kilobytes = status.lines().find_map(|line| line.strip_prefix("RssAnon:")?.strip_suffix("kB"))?;
        Some(kilobytes.trim().parse::<u64>().unwrap() / 1000)
    }

    /// The records that a query selects.
    pub fn records(&self, query: &str) -> Vec<Value> {
        self.operator().all(&format!("/admin/v1/log?limit=1000&{query}"), "after")
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.child), signal).unwrap();
    }

    /// Sends SIGTERM, and waits for a clean exit.
    pub fn stop(mut self) {
        self.signal(Signal::TERM);
        let status: ExitStatus = eventually("the server exited", || self.child.try_wait().unwrap());
        assert_eq!(status.code(), Some(0));
    }

    pub fn has_ended(&mut self) -> Option<ExitStatus> {
        self.child.try_wait().unwrap()
    }

    pub fn kill(self) {}
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

#[derive(Debug)]
pub struct Ran {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Ran {
    pub fn of(command: &mut Command) -> Self {
        Self::from(command.output().unwrap())
    }

    pub fn at_the_end_of(child: Child) -> Self {
        Self::from(child.wait_with_output().unwrap())
    }

    fn from(output: std::process::Output) -> Self {
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Self { code: output.status.code(), stdout: text(output.stdout), stderr: text(output.stderr) }
    }

    #[track_caller]
    pub fn ok(self) -> String {
        assert_eq!(self.code, Some(0), "{self:#?}");
        self.stdout
    }

    #[track_caller]
    pub fn json(self) -> Value {
        serde_json::from_str(&self.ok()).unwrap()
    }

    /// Gives what it printed on standard output.
    #[track_caller]
    pub fn fails(self, code: i32, saying: &str) -> String {
        assert!(
            self.code == Some(code) && self.stderr.contains(saying),
            "expected {code} and {saying:?}: {self:#?}"
        );
        self.stdout
    }
}
