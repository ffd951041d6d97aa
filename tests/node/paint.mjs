// Prints the milliseconds from opening a conversation in the console to its first rows. The benchmark runs it.
import { launch } from "./demo.mjs";

const [link, conversation] = process.argv.slice(2);
const browser = await launch();
const session = await browser.newContext();
const first = await session.newPage();
await first.goto(link);
await first.getByText("Sign out").waitFor();
await first.close();

const page = await session.newPage();
await page.goto(`${new URL(link).origin}/#/conversations/${conversation}`, { waitUntil: "commit" });
const painted = await page.waitForFunction(() => document.querySelector(".timeline li") && performance.now());
console.log(Math.round(await painted.jsonValue()));
await browser.close();
