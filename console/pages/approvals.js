import { first, get, route, send } from "../api.js";
import { badge, button, empty, fill, h, heading, link, notice, section } from "../dom.js";
import { ago, left, members, status, visible } from "../format.js";
import { liveList } from "../list.js";
import { keepCurrent, onEvent } from "../live.js";

const MOST_PENDING = 200;

/** @param {Approval} approval */
const summary = ({ request }) => (request ? visible(request.summary) : "Erased");

/** @param {Approval} approval */
const standing = (approval) => status(approval.used_at ? "released" : approval.status);

/** @param {Activity} event */
const matters = ({ kind }) =>
  kind.startsWith("approval.") || kind === "side_effect.released" || kind === "conversation.forgotten";

/** Why what is shown may not be what would run. @param {Approval} approval */
function doubt({ verified, scrubbed, argument_hash }) {
  if (verified) return null;
  if (!argument_hash) return "It names no call, so approving it releases none.";
  if (scrubbed) return "The real call has a secret wherever you see [redacted].";
  return "The agent did not show its arguments, so nothing here proves what would run.";
}

/** Each with its button's text and what it grants. @param {Approval} approval */
function choices({ external, capability, run_id }) {
  const lasting = [
    ["run", "Allow for this run", `Also allows ${capability} for the rest of ${run_id}.`],
    ["always", "Always allow", `Also allows ${capability} in your global policy, unless a grant says to ask.`],
  ];
  return [
    ["once", "Approve once", "Lets this one call through, one time."],
    ...(external ? [] : lasting),
    ["deny", "Deny", "Blocks this call."],
  ];
}

/** @param {Approval} approval */
function call(approval) {
  const { request, external, verified, capability, run_id, conversation_id } = approval;
  const folder = request?.evidence.find((it) => it.kind === "file")?.id;
  // A repo command's approval belongs to no agent's run.
  const run = !conversation_id.startsWith("repo:") && [" in ", link(route`#/runs/${run_id}`, run_id)];
  return [
    h(
      "div",
      "row",
      external ? badge("External", "bad") : badge("Local"),
      verified ? badge("Verified", "good") : badge("Not verified", "warn"),
      h("span", "muted", h("code", {}, capability), run),
    ),
    request?.tool &&
      h(
        "div",
        "call",
        h("div", "tool", visible(request.tool), folder && h("span", "muted", " in ", visible(folder))),
        request.arguments !== undefined && members(request.arguments),
      ),
    doubt(approval) && notice(doubt(approval), "warn"),
  ];
}

/** It stays where it is once it is decided, so that no other's button slides under a finger. @param {Approval} approval @param {View} view */
function card(approval, { may }) {
  const [state, body, actions] = [
    h("span", "muted", left(approval.expires_at)),
    h("div", "stack", call(approval)),
    h("div", "choices"),
  ];
  const element = h(
    "article",
    { className: "card approval", tabIndex: -1 },
    h("div", "row top", h("h2", "grow", summary(approval)), state),
    body,
    actions,
  );
  const settle = (/** @type {Approval} */ now) => {
    if (now.status === "pending") return;
    if (actions.contains(document.activeElement)) element.focus({ preventScroll: true });
    fill(state, standing(now));
    element.classList.add("settled");
    actions.inert = true;
    if (!now.request)
      [body, element.querySelector("h2")].forEach((part, index) => part && fill(part, index > 0 && summary(now)));
  };
  const decide = (/** @type {string} */ choice) =>
    send("POST", route`/hux/v1/approvals/${approval.id}/decision`, { choice }).then(settle);
  /** @type {Record<string, string>} */
  const looks = { once: "primary", deny: "danger" };
  fill(
    actions,
    may("approvals.decide") &&
      choices(approval).map(([choice, text, effect]) =>
        h(
          "div",
          {},
          button(text, () => decide(choice), looks[choice]),
          h("small", "muted", effect),
        ),
      ),
  );
  return { element, settle };
}

/** @param {View} view */
export async function approvals(view) {
  const [pending, rest] = [h("div", "stack"), h("div")];
  /** @type {Map<string, ReturnType<typeof card>>} */
  const cards = new Map();
  /** Those whose cards may still change. @type {Set<string>} */
  const open = new Set();
  onEvent(view.signal, ({ kind }) => kind === "conversation.forgotten" && cards.forEach((_, id) => open.add(id)));
  await keepCurrent(view.signal, matters, async () => {
    /** @type {{items: Approval[], hasMore: boolean}} */
    const { items, hasMore } = await first("/hux/v1/approvals", { status: "pending" }, MOST_PENDING);
    for (const approval of items.filter(({ id }) => !cards.has(id))) {
      const drawn = card(approval, view);
      cards.set(approval.id, drawn);
      open.add(approval.id);
      pending.append(drawn.element);
    }
    for (const id of [...open].filter((id) => !items.some((it) => it.id === id))) {
      /** @type {Approval} */
      const now = await get(route`/hux/v1/approvals/${id}`);
      cards.get(id)?.settle(now);
      if (now.used_at || !["pending", "approved"].includes(now.status)) open.delete(id);
    }
    fill(
      rest,
      hasMore && notice(`These are the oldest ${MOST_PENDING}. More appear as you decide them.`, "info"),
      !cards.size &&
        empty("Nothing is waiting for you", [
          "An agent's requests appear here as it makes them. Put one under Docket with ",
          h("code", {}, "docket hook install"),
          ".",
        ]),
    );
  });

  const earlier = await liveList(view.signal, {
    path: "/hux/v1/approvals",
    query: { order: "desc" },
    matters,
    keep: (/** @type {Approval} */ it) => it.status !== "pending" && !cards.has(it.id),
    draw: (it) =>
      h(
        "li",
        {},
        h(
          "details",
          {},
          h("summary", "item", h("span", "grow", summary(it)), standing(it), ago(it.created_at)),
          h("div", "stack inset", call(it)),
        ),
      ),
    none: h("p", "muted", "None yet."),
  });
  return [
    heading("Approvals", "What your agents are waiting to do."),
    pending,
    rest,
    section("Earlier", earlier.element),
  ];
}
