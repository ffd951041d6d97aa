//! A stored page in a real browser, through a front that adds the key as a chat service would.

use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};
use std::sync::mpsc;

use rustix::process::{Pid, Signal, kill_process_group};

use super::*;

const PAGE: &str = "<script>new Image().src = '/ran' + location.pathname</script>";
/// The copy under `/control` comes last and is served as a page, to show that it would run.
const FRAMES: &str = "<iframe src=/artifact></iframe><object data=/artifact type=text/html></object><script>setTimeout(() => document.body.insertAdjacentHTML('beforeend', '<iframe src=/control></iframe>'), 1000)</script>";

#[test]
#[ignore = "needs Chromium"]
fn a_browser_does_not_run_an_html_artifact() {
    let site = Site::new();
    let server = site.serve();
    let artifact = server
        .worker()
        .make("artifacts", json!({"title": "page.html", "mime": "text/html", "content": PAGE}));
    let request =
        server.alice().with("Connection", "close").head("GET", &(path_of(&artifact) + "/versions/1/content"));
    let (front, docket, (asked, paths)) =
        (TcpListener::bind("127.0.0.1:0").unwrap(), server.address().to_owned(), mpsc::channel());
    let url = format!("http://{}/", front.local_addr().unwrap());
    let answer = move |mut browser: TcpStream| {
        let head: Vec<_> = BufReader::new(&browser)
            .lines()
            .map_while(Result::ok)
            .take_while(|line| !line.is_empty())
            .collect();
        let path = head.first()?.split(' ').nth(1)?;
        asked.send(path.to_owned()).ok()?;
        if path == "/artifact" {
            let mut docket = TcpStream::connect(&docket).ok()?;
            docket.write_all(request.as_bytes()).ok()?;
            return std::io::copy(&mut docket, &mut browser).ok().map(drop);
        }
        write!(
            browser,
            "HTTP/1.0 200 OK\r\nContent-Type: text/html\r\n\r\n{}",
            if path == "/" { FRAMES } else { PAGE }
        )
        .ok()
    };
    std::thread::spawn(move || {
        for browser in front.incoming().flatten() {
            let answer = answer.clone();
            std::thread::spawn(move || answer(browser));
        }
    });

    let options = "--headless --disable-gpu --disable-quic --disable-component-update --disable-sync --no-first-run --disable-background-networking --no-proxy-server --remote-debugging-port=0";
    let mut chromium = Command::new("chromium");
    chromium
        .args(options.split(' '))
        .arg("--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1")
        .arg(url);
    // As root it does not start with its sandbox.
    chromium.args(rustix::process::geteuid().is_root().then_some("--no-sandbox"));
    chromium.env("HOME", site.path("")).env("XDG_CONFIG_HOME", site.path(""));
    // It is ended from here, since a download can keep it from exiting.
    let mut chromium = chromium.stdout(Stdio::null()).stderr(Stdio::null()).process_group(0).spawn().unwrap();
    let mut seen: Vec<String> = Vec::new();
    while !seen.contains(&"/ran/control".into())
        && let Ok(path) = paths.recv_timeout(PATIENCE)
    {
        seen.push(path);
    }
    kill_process_group(Pid::from_child(&chromium), Signal::KILL).unwrap();
    chromium.wait().unwrap();
    assert_eq!(
        ["/artifact", "/ran/control", "/ran/artifact"].map(|path| seen.contains(&path.into())),
        [true, true, false]
    );
}
