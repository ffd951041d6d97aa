// The frame around the pages: who is signed in, and which page the address names.

import { connection, get, owner, send, shown } from "./api.js";
import { badge, button, empty, fill, h, heading, icon, link, notice } from "./dom.js";
import { follow, keepCurrent, persist } from "./live.js";
import { approvals } from "./pages/approvals.js";
import { artifact, artifacts } from "./pages/artifacts.js";
import { log } from "./pages/log.js";
import { memory } from "./pages/memory.js";
import { policy } from "./pages/policy.js";
import { conversation, run } from "./pages/run.js";
import { runs } from "./pages/runs.js";
import { work } from "./pages/work.js";

/** @typedef {(view: View) => Promise<Child>} Draw */

/** Each with the operation that it needs. @type {{name: string, needs: string, all: Draw, one?: Draw, sign: string}[]} */
const PAGES = [
  {
    name: "Approvals",
    needs: "approvals.list",
    all: approvals,
    sign: "M12 3 5 6v6c0 4 3 7.5 7 9 4-1.5 7-5 7-9V6zM9 12l2.2 2.200L15.5 10",
  },
  { name: "Runs", needs: "runs.list", all: runs, one: run, sign: "M3 12h4l3-8 4 16 3-8h4" },
  { name: "Work", needs: "ListRepositories", all: work, one: work, sign: "M4 4h4v16H4zM10 4h4v9h-4zM16 4h4v13h-4z" },
  { name: "Memory", needs: "memory.list", all: memory, sign: "M6 3h12v18l-6-4.500L6 21z" },
  {
    name: "Artifacts",
    needs: "artifacts.list",
    all: artifacts,
    one: artifact,
    sign: "M6 3h8l5 5v13H6zM14 3v5h5M9.5 13h6M9.5 17h4",
  },
  {
    name: "Policy",
    needs: "policies.get",
    all: policy,
    one: policy,
    sign: "M4 7h9m4 0h3M4 17h3m4 0h9M13 4.500h4v5h-4zM7 14.500h4v5H7z",
  },
  { name: "Log", needs: "log.list", all: log, sign: "M9 6h11M9 12h11M9 18h11M4 6h1M4 12h1M4 18h1" },
];

const [frame, offline, main] = /** @type {HTMLElement[]} */ (
  ["#frame", "#offline", "main"].map((it) => document.querySelector(it))
);
const brand = h("span", "brand", h("img", { src: "/console/icon.svg", alt: "" }), "Docket");
const [session, wasLinkSpent] = [new AbortController(), location.pathname !== "/"];

function signOut() {
  session.abort();
  document.title = "Docket";
  main.inert = false;
  document.body.className = "signed-out";
  fill(frame, brand);
  fill(
    main,
    h(
      "div",
      "card",
      h("h1", {}, "Sign in"),
      wasLinkSpent && notice("That link was used already, or has expired.", "warn"),
      h("p", "muted", "Run this where the server runs, and open the link that it prints."),
      h("pre", {}, "docket console"),
    ),
  );
}

/** @param {OwnKey} key */
async function start(key) {
  const may = (/** @type {string} */ action) => key.actions.includes(action);
  const pages = PAGES.filter((page) => may(page.needs));
  const [waiting, links] = [
    h("span"),
    pages.map(({ name, sign }) => link(`#/${name.toLowerCase()}`, [icon(sign), h("span", {}, name)])),
  ];
  Object.assign(owner, { "X-Hermes-Tenant-Identity": key.tenant_slot, "X-Hux-Subject": key.subject });
  shown.keyId = key.id;
  const who = key.subject === "usr_0000000000000001" ? "Local owner" : `${key.tenant_slot} ${key.subject}`;
  fill(
    frame,
    button("Skip to the page", () => main.focus(), "skip"),
    brand,
    h("nav", { ariaLabel: "Pages" }, links),
    h(
      "div",
      "owner",
      h("span", { className: "muted", title: who }, who),
      button("Sign out", () => send("DELETE", "/admin/v1/session").then(signOut), "quiet"),
    ),
  );

  // The stream starts before any page is read, so nothing falls between the two.
  if (may("events.stream_all")) follow((await persist(() => get("/hux/v1/conversations/-/events"))).position);
  if (may("approvals.list")) {
    links[0].append(waiting);
    keepCurrent(
      session.signal,
      (event) => event.kind.startsWith("approval."),
      async () => {
        const { items, next } = await get("/hux/v1/approvals", { status: "pending", limit: 99 });
        const number = items.length ? `${items.length}${next ? "+" : ""}` : "";
        fill(waiting, number && badge(number, "warn"));
        document.title = number ? `(${number}) Docket` : "Docket";
      },
    );
  }

  let visit = new AbortController();
  const show = async () => {
    visit.abort();
    visit = new AbortController();
    const signal = AbortSignal.any([visit.signal, session.signal]);
    const [path, query] = location.hash.slice(2).split("?");
    const [name, id = ""] = path.split("/");
    const page =
      pages.find((it) => it.name.toLowerCase() === (name === "conversations" ? "runs" : name)) ??
      (name ? undefined : pages[0]);
    links.forEach((it, index) => (it.ariaCurrent = pages[index] === page ? "page" : null));
    const draw = name === "conversations" ? conversation : (id && page?.one) || page?.all || nothing;
    main.inert = true;
    const drawing = async () =>
      draw({ id: decodeURIComponent(id), query: new URLSearchParams(query), signal, may, key });
    const drawn = await persist(drawing, signal).catch((error) => [
      heading(page?.name ?? "Docket"),
      notice(`This page cannot be shown: ${error.message}`, "bad"),
    ]);
    if (signal.aborted) return;
    main.inert = false;
    fill(main, drawn).className = page?.name.toLowerCase() ?? "";
    /** @type {HTMLElement} */ (main.querySelector("[autofocus]") ?? main).focus({ preventScroll: true });
    scrollTo(0, 0);
  };
  addEventListener("hashchange", show, { signal: session.signal });
  await show();
}

const nothing = async () =>
  empty("There is no such page for this session", [
    "A page needs its feature to be on, as with ",
    h("code", {}, "docket serve --cards all"),
    ", and a key that may see it.",
  ]);

history.replaceState(null, "", `/${location.hash}`);
connection.addEventListener("answered", () => (offline.hidden = true));
connection.addEventListener("unanswered", () => (offline.hidden = false));
connection.addEventListener("signed-out", signOut);
persist(() => get("/admin/v1/key"))
  .then(start)
  .catch((error) => session.signal.aborted || fill(main, notice(error.message, "bad")));
