import { route, withQuery } from "../api.js";
import { empty, h, heading, tabs } from "../dom.js";
import { ago, status } from "../format.js";
import { linkRow, liveList } from "../list.js";
import { poll } from "../live.js";

/** @param {Run} run */
const runRow = ({ id, conversation_id, parent_run_id, status: name, started_at }) =>
  linkRow(
    route`#/runs/${id}`,
    id,
    parent_run_id ? `A subagent of ${parent_run_id}` : conversation_id !== id && `In ${conversation_id}`,
    status(name),
    ago(started_at),
  );

/** @param {Conversation} conversation */
const conversationRow = ({ id, title, last_activity_at }) =>
  linkRow(route`#/conversations/${id}`, title ?? id, title && id, ago(last_activity_at));

/** @param {View} view */
export async function runs({ query, signal, may }) {
  const shown = query.get("show") ?? "";
  const none = empty(shown ? "There are none" : "No agent has run yet", [
    "Start one with ",
    h("code", {}, "docket run -- COMMAND"),
    ".",
  ]);
  const { element, refresh } = await (shown === "conversations"
    ? liveList(signal, { path: "/hux/v1/conversations", query: {}, draw: conversationRow, none })
    : liveList(signal, {
        path: "/hux/v1/runs",
        query: { status: shown, order: "desc" },
        draw: runRow,
        none,
        matters: ({ kind }) => /^(run|approval)\./.test(kind),
      }));
  poll(signal, refresh);
  const choices = [
    ["", "All"],
    ["running", "Running"],
    ["stop_requested", "Stopping"],
    ...(may("conversations.list") ? [["conversations", "Conversations"]] : []),
  ];
  return [
    heading("Runs", "What your agents are doing and have done, the newest first."),
    tabs(choices.map(([show, text]) => [withQuery("#/runs", { show }), text, show === shown])),
    element,
  ];
}
