// A running `docket demo`, and a browser that is signed in to it. The binary is in DOCKET.
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { chromium } from "playwright-core";

export const launch = () =>
  chromium.launch({
    executablePath: execFileSync("which", ["chromium"]).toString().trim(),
    args: ["--no-proxy-server", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"],
  });

function printed(child, pattern) {
  let text = "";
  return new Promise((resolve, reject) => {
    for (const stream of [child.stdout, child.stderr])
      stream.on("data", (chunk) => pattern.test((text += chunk)) && resolve(text));
    child.on("exit", () => reject(new Error(text)));
  });
}

export async function demo(browser, options = {}) {
  const folder = mkdtempSync(join(tmpdir(), "docket-test-"));
  const env = { PATH: process.env.PATH, TMPDIR: folder };
  let server = spawn(process.env.DOCKET, ["demo"], { env });
  const said = await printed(server, /^(?=.*DOCKET_DATA=)(?=.*token=\w+\n)/s);
  const [link, data] = [said.match(/http\S+token=\w+/)[0], said.match(/DOCKET_DATA=(\S+)\./)[1]];
  const url = new URL(link).origin;
  env.DOCKET_DATA = data;

  const page = await (await browser.newContext(options)).newPage();
  const faults = [];
  page.on("pageerror", (error) => faults.push(error.message));
  page.on("console", (message) => /Content Security|Trusted/.test(message.text()) && faults.push(message.text()));
  page.setDefaultTimeout(20_000);
  await page.goto(link);

  const caller =
    (key, surface) =>
    async (path, body, method = body ? "POST" : "GET") => {
      const secret = readFileSync(join(data, `keys/${key}.key`), "utf8").trim();
      const headers = { Authorization: `Bearer ${secret}`, "X-Docket-Local-Owner": surface, Connection: "close" };
      const reply = await fetch(`${url}/hux/v1/${path}`, { method, headers, body: JSON.stringify(body) });
      if (!reply.ok) throw new Error(await reply.text());
      return reply.json();
    };
  const kill = () => (server.kill("SIGKILL"), once(server, "exit"));
  return {
    page,
    link,
    url,
    faults,
    kill,
    env,
    shop: join(dirname(data), "shop"),
    me: caller("router", "chat"),
    agent: caller("worker", "worker"),
    docket: (words, input) =>
      execFileSync(process.env.DOCKET, words.split(" "), { env, input, stdio: "pipe" }).toString(),
    git: (...words) =>
      execFileSync("git", ["-C", join(dirname(data), "shop"), ...words])
        .toString()
        .trim(),
    visit: (path) => page.goto(`${url}/#/${path}`),
    async serve() {
      server = spawn(process.env.DOCKET, ["serve", "--cards", "all", "--listen", new URL(url).host], { env });
      await printed(server, /listening/);
    },
    async end() {
      await page.context().close();
      if (server.signalCode === null) await kill();
      rmSync(folder, { recursive: true });
    },
  };
}
