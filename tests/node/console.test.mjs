import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { readFileSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { after, test } from "node:test";
import { demo, launch } from "./demo.mjs";

const browser = await launch();
after(() => browser.close());

const MARKUP = `<img src=x onerror="document.title='ran'"><b>bold</b>`;

function scenario(name, play, options) {
  test(name, async (context) => {
    const it = await demo(browser, options);
    context.after(it.end);
    const see = (text) => it.page.getByText(text).first().waitFor();
    const press = (name, within = it.page) => within.getByRole("button", { name, exact: true }).click();
    await play({ ...it, see, press });
    assert.deepEqual(it.faults, []);
  });
}

const call = (tool_name, input) =>
  `{"hook_event_name":"PreToolUse","session_id":"s1","tool_name":"${tool_name}","tool_input":${input}}`;

scenario(
  "approving the demo's request on a phone makes its commit",
  async ({ page, git, press, see, visit }) => {
    await see("Verified");
    await page.waitForFunction(() => document.title === "(1) Docket");
    assert.equal(await page.evaluate(() => document.documentElement.scrollWidth), 360);
    assert.equal(git("rev-list", "--count", "HEAD"), "1");
    await press("Approve once");
    await see("released");
    await visit("runs/retry-payments");
    await see("Closed TASK-2 in the commit");
    assert.match(git("show", "HEAD"), /-status: In Progress\n\+status: Done/);
  },
  { viewport: { width: 360, height: 740 } },
);

scenario(
  "a hook's request comes live, shows exactly as text, and is denied by keyboard",
  async ({ page, docket, see }) => {
    await see("Verified");
    const asked = call("Bash", `{"command":${JSON.stringify(`git push # ${MARKUP}\u202e`)},"id":12345678901234567891}`);
    docket("hook --host claude-code --wait 0", asked);
    const card = page.locator("article", { hasText: "git push" });
    assert.equal(await card.locator("h2").textContent(), `Bash: git push # ${MARKUP}U+202E`);
    assert.deepEqual(await card.locator("dd").allTextContents(), [
      `git push # ${MARKUP}U+202E`,
      "12345678901234567891",
    ]);
    assert.equal(await page.locator("main img, main b").count(), 0);

    const deny = card.getByRole("button", { name: "Deny" });
    for (let tabs = 0; !(await deny.evaluate((it) => it === document.activeElement)); tabs++) {
      assert.ok(tabs < 20);
      await page.keyboard.press("Tab");
    }
    await page.keyboard.press("Enter");
    await card.getByText("denied").waitFor();
    assert.match(docket("hook --host claude-code --wait 0", asked), /a human denied it/);
  },
);

scenario("Stop ends a supervised agent, and the receipt changes in place", async ({ page, env, press, see, visit }) => {
  const supervisor = spawn(
    process.env.DOCKET,
    ["run", "--run", "r1", "--grace", "2", "sh", "-c", "trap '' TERM; echo up; sleep 60"],
    { env },
  );
  await once(supervisor.stdout, "data");
  await visit("runs");
  await page.getByRole("link", { name: /^r1/ }).click();
  await see("Unmetered");
  await press("Stop");
  await page.getByLabel("Reason").fill(MARKUP);
  await press("Stop", page.getByRole("dialog"));
  await see("Not confirmed");
  await see("no process is left");
  await see(MARKUP);
});

scenario(
  "a timeline loses and repeats nothing through a kill of the server and a reload",
  async ({ page, me, kill, serve, press, see, visit }) => {
    let count = 0;
    const say = (many) =>
      me("conversations/c1/events/batch", {
        items: Array.from({ length: many }, () => ({ kind: "message.user", summary: `n${++count}.` })),
      });
    const assertWhole = async () => {
      await see(`n${count}.`);
      while (!(await page.getByText("n1.", { exact: true }).count()))
        await press("Show older").then(() => page.waitForTimeout(100));
      assert.deepEqual(
        await page.locator(".timeline .grow").allTextContents(),
        Array.from({ length: count }, (_, index) => `n${count - index}.`),
      );
    };
    await say(70);
    await visit("conversations/c1");
    await see("n70.");
    assert.equal(await page.locator(".timeline li").count(), 50);
    for (let round = 0; round < 2; round++) {
      await say(5);
      await kill();
      await see("The server cannot be reached");
      await serve();
      for (let more = 0; more < 10; more++) await say(1);
    }
    await assertWhole();
    await page.reload();
    await assertWhole();
  },
);

scenario("a memory is approved, edited and forgotten", async ({ page, me, press, see, visit }) => {
  await visit("memory");
  await press("Approve");
  await see("The memory is kept");
  await press("Edit", page.locator("li", { hasText: "time-outs" }));
  await page.getByLabel("The memory").fill(MARKUP);
  await press("Save");
  await press("Forget", page.locator("li", { hasText: MARKUP }).filter({ hasText: "An edit" }));
  await press("Forget", page.getByRole("dialog"));
  await see("Its text is erased");
  const statuses = (await me("memory")).items.map((it) => [it.status, "content" in it]);
  assert.deepEqual(statuses, [
    ["active", true],
    ["forgotten", false],
    ["forgotten", false],
  ]);
});

scenario("moving a card makes a commit and shows it", async ({ page, git, shop, press, see, visit }) => {
  writeFileSync(
    `${shop}/backlog/tasks/task-7.md`,
    `---\nid: TASK-7\ntitle: ${JSON.stringify(MARKUP)}\nstatus: To Do\ndependencies: [TASK-99]\n---\n`,
  );
  git("add", ".");
  git("-c", "user.name=Test", "-c", "user.email=test@example.com", "commit", "-m", "Add");
  await visit("work");
  await see("TASK-99");
  await page.getByRole("button", { name: MARKUP }).press("Enter");
  await press("In Progress");
  await page.getByRole("region", { name: "In Progress" }).getByText(MARKUP).waitFor();
  await see(`TASK-7 is now In Progress, in the commit ${git("rev-parse", "HEAD").slice(0, 10)}`);
  await page.getByRole("button", { name: "Refund part" }).dragTo(page.getByRole("region", { name: "Done" }));
  await see("TASK-5 is now Done");
  assert.match(git("show", "HEAD"), /user-console/);
});

scenario("the policy is saved whole, and never over a newer one", async ({ page, me, docket, press, see, visit }) => {
  await visit("policy");
  await page.getByLabel("Autonomous").check();
  await page.getByLabel("Spend for each day").fill("2.5");
  await press("Add a rule");
  for (const text of ["Bash", "^make", "deploy"]) await page.keyboard.type(text).then(() => page.keyboard.press("Tab"));
  await press("Save");
  await see("Saved as revision 2");
  const { level, grants, budgets, daily_budgets, rules } = await me("policies/global");
  assert.deepEqual(
    [level, grants.length, budgets.tokens, daily_budgets],
    ["autonomous", 2, 100_000, { spend_micros: 2_500_000 }],
  );
  assert.deepEqual(rules, [{ tool: "Bash", pattern: "^make", capability: "deploy" }]);
  docket("policy set --level safe");
  await press("Save");
  await see("nothing was saved");
});

scenario("an artifact shows as text, with its changes", async ({ page, agent, see, visit }) => {
  await visit("artifacts");
  await page.getByRole("link", { name: "Plan for payment" }).click();
  await page.getByRole("link", { name: "Changes since 1" }).click();
  await see("+2. Wait 1, 4 and 16 seconds.");
  const { id } = await agent("artifacts", { title: MARKUP, mime: "text/html", content: MARKUP });
  await visit(`artifacts/${id}`);
  await page.getByRole("heading", { name: MARKUP }).waitFor();
  assert.equal(await page.locator("main pre").textContent(), MARKUP);
});

scenario("the log is filtered, followed and exported", async ({ page, docket, env, press, see, visit }) => {
  await visit("log");
  await page.getByRole("img", { name: /records since/ }).waitFor();
  await page.getByLabel("Family").selectOption("autonomy");
  await press("Filter");
  await see("Export these");
  await page.getByText("approval.changed").first().click();
  await page.getByRole("link", { name: "Follow the correlation id" }).first().click();
  await see("repo.approval.requested");
  const [download] = await Promise.all([page.waitForEvent("download"), page.getByText("Export these").click()]);
  assert.match(
    docket(`verify - --log-key ${env.DOCKET_DATA}/keys/log.pub`, readFileSync(await download.path())),
    /^ok: /,
  );
});

scenario(
  "no script sees the key, no other origin can use it, and a link works once",
  async ({ page, link, url, me, press, see }) => {
    await see("Verified");
    assert.deepEqual(await page.evaluate(() => [document.cookie, localStorage.length, location.search]), ["", 0, ""]);
    const [{ id }] = (await me("approvals")).items;
    const neighbour = createServer((_, response) => response.end("another program's page")).listen(0, "127.0.0.1");
    await once(neighbour, "listening");
    await page.goto(`http://127.0.0.1:${neighbour.address().port}/`);
    const request = { method: "POST", mode: "no-cors", credentials: "include", body: '{"choice":"once"}' };
    await page.evaluate(
      ([to, request]) =>
        fetch(to, request).then(
          () => {},
          () => {},
        ),
      [`${url}/hux/v1/approvals/${id}/decision`, request],
    );
    neighbour.close().closeAllConnections();
    assert.equal((await me(`approvals/${id}`)).status, "pending");

    await page.goto(url);
    await press("Sign out");
    await see("docket console");
    await page.goto(link);
    await see("That link was used already");
  },
);

scenario(
  "a tab does nothing in the name of an owner who has signed in since",
  async ({ page, docket, press, see, visit }) => {
    await visit("policy/conversation:c1");
    await see("the wider ones hold");
    const other = "--tenant slot-2 --subject usr_0123456789abcdef";
    await page.request.get(docket(`console ${other}`).trim());
    await press("Save");
    await see("slot-2 usr_0123456789abcdef");
    await page.request.get(docket("console").trim());
    await press("Sign out");
    await see("Local owner");
    assert.match(docket(`policy get --scope conversation:c1 ${other}`), /none is set here/);
  },
);
