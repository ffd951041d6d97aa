import { get, getIfThere, route, send } from "../api.js";
import { ask, button, field, fill, forgetButton, h, heading, link, section, toast } from "../dom.js";
import { METERS, ago, clock, count, status } from "../format.js";
import { keepCurrent, poll } from "../live.js";
import { timeline } from "../timeline.js";

/** @type {Record<Receipt["outcome"], [Tone, string, string]>} */
const OUTCOMES = {
  cancelled: ["good", "Cancelled", "Its gate is closed, and its supervisor has vouched that no process is left."],
  already_complete: [
    "good",
    "It had ended already",
    "Its gate is closed, and its supervisor has vouched that no process is left.",
  ],
  failed_to_cancel: [
    "warn",
    "Not confirmed",
    "Its gate is closed, but no supervisor has said that its processes are gone.",
  ],
};

/** @param {Receipt} receipt @param {Run} run */
function drawReceipt({ outcome, requested_at, reason, side_effects }, { status }) {
  const [tone, title, meaning] = OUTCOMES[outcome];
  const released = side_effects.map((it) => h("li", {}, h("code", {}, it.capability), " at ", clock(it.released_at)));
  return h(
    "div",
    { className: `notice ${tone}`, role: "status" },
    h("strong", {}, title),
    h(
      "p",
      {},
      meaning,
      outcome === "failed_to_cancel" && status !== "stop_requested" && " The run itself says that it has ended.",
    ),
    h("p", {}, "The stop was asked for ", ago(requested_at), reason ? `: ${reason}` : "."),
    released.length > 0 && [
      h("p", {}, "These external calls had gone through, and are not undone:"),
      h("ul", {}, released),
    ],
  );
}

/** @param {Balance} balance @param {(meter: string) => boolean} isShown @param {string[]} unmetered @param {string} [when] */
const bars = ({ limits, spent }, isShown, unmetered, when = "") =>
  METERS.filter(({ name }) => isShown(name)).map(({ name, label, unit = 1 }) => {
    const [limit, used, isKnown] = [limits[name], spent[name], !unmetered.includes(name) || spent[name] > 0];
    const amount = (/** @type {number} */ number) =>
      count(unit === 1 ? number : Math.round((100 * number) / unit) / 100);
    const share = typeof limit === "number" && isKnown ? (limit ? used / limit : 1) : 0;
    return h(
      "div",
      "meter",
      h("span", "muted", label + when),
      h(
        "p",
        {},
        h("strong", {}, isKnown ? amount(used) : "Unmetered"),
        h(
          "span",
          "muted",
          limit === undefined ? " · no limit" : ` ${isKnown ? "of" : "·\u00a0limit"}\u00a0${amount(limit)}`,
        ),
      ),
      h("progress", {
        value: share,
        ariaLabel: label + when,
        className: share >= 1 ? "bad" : share >= 0.8 ? "warn" : "info",
      }),
    );
  });

/** @param {Run} run */
async function stop({ id, conversation_id }) {
  const reason = h("input");
  const about = h(
    "p",
    {},
    "Its gate closes for good, with those of its subagents, and its supervisor ends its processes.",
  );
  if (await ask(`Stop ${id}?`, [about, field("Reason (optional)", reason)], ["Stop"], "danger solid")) {
    await send("POST", route`/hux/v1/runs/${id}/stop`, { conversation_id, reason: reason.value || null });
  }
}

/** @param {View} view */
export async function run({ id, signal }) {
  const path = route`/hux/v1/runs/${id}`;
  /** @type {Run} */
  let now = await get(path);
  const [state, receipt, meters] = [h("span"), h("div"), h("div", "card meters")];
  const stopButton = button("Stop", () => stop(now).then(refresh), "danger");
  const refresh = await keepCurrent(
    signal,
    (event) => event.conversation_id === now.conversation_id,
    async () => {
      now = await get(path);
      /** @type {[Budget, Receipt | null]} */
      const [budget, stopped] = await Promise.all([
        get(`${path}/budget`),
        now.status === "running" ? null : getIfThere(`${path}/receipt`),
      ]);
      // The wall clock of a run that has ended goes on counting, which says nothing of the run.
      const matters = (/** @type {string} */ meter) =>
        meter === "wall_clock_seconds"
          ? now.status === "running"
          : meter in budget.limits || budget.spent[meter] > 0 || ["tool_calls", "tokens"].includes(meter);
      fill(state, status(now.status));
      fill(receipt, stopped && drawReceipt(stopped, now));
      fill(
        meters,
        bars(budget, matters, budget.unmetered),
        bars(budget.daily, (meter) => meter in budget.daily.limits, budget.unmetered, " today"),
      );
      // That it has ended is only the agent's word, and leaves its gate open.
      stopButton.hidden = stopped !== null;
    },
  );
  poll(signal, () => ["running", "stop_requested"].includes(now.status) && refresh());
  const parent = now.parent_run_id && [", under ", link(route`#/runs/${now.parent_run_id}`, now.parent_run_id)];
  return [
    heading(
      id,
      [
        "Started ",
        ago(now.started_at),
        " in ",
        link(route`#/conversations/${now.conversation_id}`, now.conversation_id),
        parent,
      ],
      state,
      stopButton,
    ),
    h("div", "stack", receipt, meters),
    section("Timeline", await timeline(signal, now.conversation_id, id)),
  ];
}

/** @param {View} view */
export async function conversation({ id, signal, may }) {
  const path = route`/hux/v1/conversations/${id}`;
  /** @type {Conversation | null} */
  const known = await getIfThere(path);
  const forget = () => send("POST", `${path}/forget`, {}).then(() => toast("The conversation is forgotten."));
  const effect = "Its text is erased, with the memories and unpromoted artifacts that came from it.";
  return [
    heading(
      known?.title ?? id,
      known?.title ? id : "A conversation",
      may("conversations.forget") && forgetButton("conversation", effect, forget),
    ),
    await timeline(signal, id),
  ];
}
