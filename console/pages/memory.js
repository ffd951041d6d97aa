import { route, send, withQuery } from "../api.js";
import { badge, button, empty, fill, forgetButton, h, heading, link, tabs, toast } from "../dom.js";
import { ago, status, visible } from "../format.js";
import { liveList } from "../list.js";
import { poll } from "../live.js";

/** @param {Memory} memory @param {View} view @param {() => void} refresh */
function draw(memory, { may }, refresh) {
  const { id, revision, content, topic, scope, provenance } = memory;
  const done = (/** @type {string} */ news) => (toast(news), refresh());
  const act = (/** @type {string} */ action, /** @type {string} */ news) => () =>
    send("POST", route`/hux/v1/memory/${id}/${action}`, {}, revision).then(() => done(news));
  const [body, actions] = [h("div", "prose"), h("div", "row")];

  const edit = () => {
    const words = h("textarea", { value: content, rows: 3, ariaLabel: "The memory" });
    const save = () =>
      send("POST", "/hux/v1/memory", { content: words.value, supersedes: id }, revision).then(() =>
        done("The edit is saved."),
      );
    fill(body, words);
    fill(
      actions,
      button("Cancel", () => read().querySelector("button")?.focus()),
      button("Save", save, "primary"),
    );
    words.focus();
  };
  const read = () => {
    fill(
      body,
      content === undefined ? h("span", "muted", "Its text is erased, or was never stored.") : visible(content),
    );
    const choices =
      memory.status === "proposed"
        ? [
            button("Approve", act("approve", "The memory is kept."), "primary"),
            button("Reject", act("reject", "The memory is erased."), "danger"),
          ]
        : [
            memory.status === "active" && button("Edit", edit),
            forgetButton("memory", "It is erased, with all its edits.", act("forget", "The memory is forgotten.")),
          ];
    return fill(actions, may("memory.forget") && content !== undefined && choices);
  };
  read();
  const source = provenance.conversation_id && [
    " in ",
    link(route`#/conversations/${provenance.conversation_id}`, provenance.conversation_id),
  ];
  const about = h(
    "div",
    "row grow",
    status(memory.status),
    topic && badge(topic),
    scope !== "global" && badge(scope),
    memory.sensitivity === "sensitive" && badge("sensitive", "bad"),
    h(
      "span",
      "muted",
      memory.supersedes ? "An edit by " : "From ",
      provenance.trust === "worker" ? "an agent" : "you",
      source,
      ", ",
      ago(memory.created_at),
    ),
  );
  return h("li", "stack padded", body, h("div", "row", about, actions));
}

/** @param {View} view */
export async function memory(view) {
  const [q, shown] = [view.query.get("q") ?? "", view.query.get("show") ?? ""];
  const { element, refresh } = await liveList(view.signal, {
    path: q ? "/hux/v1/memory/retrieve" : "/hux/v1/memory",
    query: q ? { q } : { status: shown, order: "desc" },
    matters: ({ kind }) => kind.startsWith("memory.") || kind === "conversation.forgotten",
    draw: (/** @type {Memory} */ it) => draw(it, view, () => refresh()),
    none:
      q || shown
        ? empty("There are none", q ? "No active memory has those words." : "Nothing has this status.")
        : empty("Nothing is remembered yet", "What an agent wants to remember waits here for you."),
  });
  poll(view.signal, refresh);
  const words = h("input", {
    type: "search",
    value: q,
    placeholder: "Search",
    ariaLabel: "Search memories",
    autofocus: q !== "",
  });
  const onsubmit = (/** @type {Event} */ event) => (
    event.preventDefault(),
    (location.hash = withQuery("#/memory", { q: words.value }))
  );
  return [
    heading(
      "Memory",
      "What agents remember about you. They see only what is active.",
      h("form", { role: "search", onsubmit }, words),
    ),
    tabs(
      [
        ["", "All"],
        ["proposed", "To review"],
        ["active", "Active"],
      ].map(([show, text]) => [withQuery("#/memory", { show }), text, !q && show === shown]),
    ),
    element,
  ];
}
