// A conversation's events, the newest first. They are shown by `seq`, so none is missed or doubled.

import { get, route } from "./api.js";
import { button, empty, fill, h } from "./dom.js";
import { clock, members } from "./format.js";
import { keepCurrent } from "./live.js";

const PAGE = 50;

/** @param {Activity} event @returns {Tone} */
function tone({ kind, detail }) {
  if (/blocked|failed|exhausted/.test(kind) || detail?.ok === false || detail?.status === "denied") return "bad";
  if (/requested|proposed/.test(kind)) return "warn";
  if (/released|completed/.test(kind) || detail?.status === "approved") return "good";
  return kind.startsWith("message.") ? "info" : "plain";
}

/** @param {Activity} event @param {string | undefined} run the one whose page this is */
function draw(event, run) {
  const { kind, summary, detail, run_id } = event;
  const about = [detail?.capability, detail?.status].filter((it) => typeof it === "string").join(", ");
  const line = [
    h("span", "kind", kind),
    h(
      "span",
      summary === undefined ? "grow muted" : "grow",
      summary ?? "Erased",
      about && `: ${about}`,
      run_id && run_id !== run && h("small", "muted", ` ${run_id}`),
    ),
    clock(event.at),
  ];
  const hasMore = detail && Object.keys(detail).length > 0;
  // A detail can be large, so it is drawn when it is opened.
  const folded = h("details", { ontoggle: () => folded.children.length < 2 && folded.append(members(detail)) });
  return h(
    "li",
    { className: tone(event), value: event.seq },
    hasMore ? fill(folded, h("summary", "event", line)) : h("div", "event", line),
  );
}

/** @param {AbortSignal} signal @param {string} conversation @param {string} [run] */
export async function timeline(signal, conversation, run) {
  const path = route`/hux/v1/conversations/${conversation}/events`;
  const [events, end] = [h("ol", "timeline"), h("div", "more")];
  const seq = (/** @type {Element | null} */ item) => (item instanceof HTMLLIElement ? item.value : undefined);
  const older = button("Show older", async () => {
    /** @type {Page<Activity>} */
    const page = await get(path, { order: "desc", limit: PAGE, before_seq: seq(events.lastElementChild) });
    events.append(
      ...page.items.filter((it) => it.seq < (seq(events.lastElementChild) ?? 0)).map((it) => draw(it, run)),
    );
    if (page.next == null) older.remove();
  });

  await keepCurrent(
    signal,
    (event) => event.conversation_id === conversation,
    async () => {
      /** @type {Page<Activity>} */
      const { items, next } = await get(path, {
        order: "desc",
        limit: events.firstChild ? 1000 : PAGE,
        after_seq: seq(events.firstElementChild),
      });
      // After a gap of more than a page, it starts again from the newest.
      if (next != null) events.replaceChildren();
      if (events.firstChild && items.some((it) => it.kind === "conversation.forgotten"))
        dispatchEvent(new Event("hashchange"));
      events.prepend(...items.map((it) => draw(it, run)));
      const isWhole = seq(events.lastElementChild) === 1;
      if (!older.isConnected)
        fill(
          end,
          events.firstChild ? !isWhole && older : empty("Nothing has happened yet", "Events appear here as they come."),
        );
    },
  );
  return h("div", {}, events, end);
}
