import { get, respond, withQuery } from "../api.js";
import { button, empty, field, h, heading, link, section, select, tabs } from "../dom.js";
import { clock, count, visible } from "../format.js";
import { chart } from "./chart.js";

const FAMILIES = [
  "",
  "activity",
  "autonomy",
  "memory",
  "privacy",
  "project",
  "artifact",
  "research",
  "repo",
  "access",
  "audit",
];

/** @type {Record<string, {steps: number, step_seconds: number, format: Intl.DateTimeFormatOptions}>} */
const SPANS = {
  Hour: { steps: 60, step_seconds: 60, format: { timeStyle: "short" } },
  Day: { steps: 48, step_seconds: 1800, format: { weekday: "short", hour: "numeric", minute: "2-digit" } },
  Month: { steps: 60, step_seconds: 43_200, format: { month: "short", day: "numeric" } },
};

/** What a record is about, in a few words. @param {LogRecord["data"]} data */
function gist(data) {
  const { action, outcome, kind, capability, reason, status, name, slug, conversation_id, run_id, id } = {
    ...data,
    ...data.key,
    ...data.state,
    ...data.payload,
  };
  return [action, outcome, kind, capability, reason, status, name, slug, conversation_id ?? run_id ?? id]
    .filter((it) => typeof it === "string")
    .join(" · ");
}

/** @param {LogRecord} record */
function row(record) {
  const { position, type, actor, at, correlation_id, data } = record;
  const line = h(
    "summary",
    "record",
    h("span", "muted", position),
    h("code", {}, type),
    h("span", "grow", gist(data)),
    h("span", "muted", actor.id),
    clock(at),
  );
  const follow = link(withQuery("#/log", { correlation_id }), [
    "Follow the correlation id ",
    h("code", {}, correlation_id),
  ]);
  return h(
    "li",
    {},
    h("details", {}, line, h("div", "stack inset", follow, h("pre", "call", visible(JSON.stringify(record, null, 2))))),
  );
}

/** @param {string} note */
function checkpoint(note) {
  const [origin, size, root] = note.split("\n");
  const saving = h(
    "a",
    { href: URL.createObjectURL(new Blob([note], { type: "text/plain" })), download: `checkpoint-${size}.txt` },
    "Save this checkpoint",
  );
  return h(
    "div",
    "card stack",
    h("h2", {}, "Checkpoint"),
    h("p", "figure", count(Number(size)), h("span", "muted", " records, signed")),
    h(
      "dl",
      "facts",
      h("dt", {}, "Log"),
      h("dd", {}, h("code", {}, origin)),
      h("dt", {}, "Root"),
      h("dd", {}, h("code", {}, root)),
    ),
    saving,
  );
}

/** @param {View} view */
export async function log({ query }) {
  const filters = Object.fromEntries(
    ["family", "tenant_slot", "correlation_id"].map((name) => [name, query.get(name) ?? ""]),
  );
  const span = Object.keys(SPANS).find((it) => it === query.get("span")) ?? "Hour";
  const { format, ...steps } = SPANS[span];
  const rows = h("ul", "list");
  /** @type {Page<LogRecord>["next"]} */
  let cursor = null;
  const load = async () => {
    /** @type {Page<LogRecord>} */
    const page = await get("/admin/v1/log", {
      ...filters,
      cursor,
      limit: 50,
      order: filters.correlation_id ? "asc" : "desc",
    });
    rows.append(...page.items.map(row));
    more.hidden = (cursor = page.next) == null;
  };
  const more = button("Show more", load);
  await load();
  const [volume, note] = await Promise.all([
    get("/admin/v1/volume", steps),
    respond("/admin/v1/checkpoint").then((it) => it.text()),
  ]);

  const text = (/** @type {string} */ name, /** @type {string} */ pattern) =>
    h("input", {
      name,
      pattern,
      title: name === "tenant_slot" ? "Such as slot-1" : "",
      placeholder: "any",
      value: filters[name],
      spellcheck: false,
    });
  const onsubmit = (/** @type {Event} */ event) => {
    event.preventDefault();
    const next = withQuery("#/log", { ...Object.fromEntries(new FormData(form)), span });
    if (next === location.hash) dispatchEvent(new Event("hashchange"));
    location.hash = next;
  };
  const form = h(
    "form",
    { className: "row bottom filters", onsubmit },
    field("Family", select(FAMILIES, filters.family, { name: "family" }, "all")),
    field("Tenant", text("tenant_slot", "slot-\\d+")),
    field("Correlation id", text("correlation_id", "[ -~]{1,128}")),
    h("button", {}, "Filter"),
  );
  const isFiltered = Object.values(filters).some(Boolean);
  return [
    heading(
      "Log",
      "Every record, without what people and models wrote.",
      h(
        "a",
        { className: "button", href: withQuery("/admin/v1/export", filters), download: "docket-log.jsonl" },
        isFiltered ? "Export these" : "Export all",
      ),
    ),
    h(
      "div",
      "overview",
      h(
        "div",
        "card",
        h(
          "div",
          "row apart",
          h("h2", {}, "Activity"),
          tabs(Object.keys(SPANS).map((it) => [withQuery("#/log", { ...filters, span: it }), it, it === span])),
        ),
        chart(volume.items, format),
      ),
      checkpoint(note),
    ),
    section(
      filters.correlation_id ? "One action, in order" : "Records",
      form,
      rows,
      h("div", "more", more, !rows.firstChild && empty("No record matches", "Try fewer filters.")),
    ),
  ];
}
