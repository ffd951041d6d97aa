import { get, respond, route, send, withQuery } from "../api.js";
import { badge, empty, forgetButton, h, heading, link, notice, section, tabs, toast } from "../dom.js";
import { ago, bytes, visible } from "../format.js";
import { linkRow, liveList } from "../list.js";
import { onEvent, poll } from "../live.js";

const MOST_SHOWN_BYTES = 300_000;

/** @param {Version} version */
const facts = ({ content_ref }) => `${content_ref.mime}, ${bytes(content_ref.bytes)}`;

/** @param {View} view */
export async function artifacts({ signal }) {
  const { element, refresh } = await liveList(signal, {
    path: "/hux/v1/artifacts",
    query: { order: "desc" },
    matters: ({ kind }) => kind.startsWith("artifact.") || kind === "conversation.forgotten",
    keep: (/** @type {Artifact} */ it) => it.versions !== undefined,
    draw: (it) =>
      linkRow(
        route`#/artifacts/${it.id}`,
        it.title,
        it.versions?.slice(-1).map(facts),
        badge(`v${it.current_version}`),
        ago(it.updated_at),
      ),
    none: empty("No artifacts yet", "Files that agents make for you appear here, with every version."),
  });
  poll(signal, refresh);
  return [heading("Artifacts", "What agents have made for you."), element];
}

/** @param {string} path @param {Version} version */
async function content(path, { version, content_ref }) {
  if (content_ref.bytes > MOST_SHOWN_BYTES) return empty("It is too large to show", "Download it to read it.");
  const text = await (await respond(`${path}/versions/${version}/content`)).text();
  return /[\0\uFFFD]/.test(text)
    ? empty("It is not text", "Download it to open it.")
    : h("pre", "card", visible(text.replaceAll("\r\n", "\n")));
}

/** @param {string} path @param {number} from @param {number} to */
async function changes(path, from, to) {
  /** @type {{unified?: string}} */
  const { unified } = await get(`${path}/diff`, { from, to });
  if (!unified)
    return unified === ""
      ? empty("Nothing changed", "The two versions are the same.")
      : empty("They cannot be compared", "One is not text, or is too long.");
  /** @type {Record<string, string>} */
  const looks = { "+": "good", "-": "bad", "@": "muted" };
  const lines = unified
    .slice(Math.max(0, unified.indexOf("@@")), MOST_SHOWN_BYTES)
    .trimEnd()
    .split(/\r?\n/);
  return [
    h(
      "pre",
      "card diff",
      lines.map((line) => h("span", looks[line[0]] ?? "", visible(line))),
    ),
    unified.length > MOST_SHOWN_BYTES && notice("Only the start is shown.", "info"),
  ];
}

/** @param {View} view */
export async function artifact({ id, query, may, signal }) {
  const [path, here] = [route`/hux/v1/artifacts/${id}`, route`#/artifacts/${id}`];
  onEvent(signal, ({ detail }) => detail?.artifact_id === id && dispatchEvent(new Event("hashchange")));
  /** @type {Artifact} */
  const { title, versions, conversation_id, current_version } = await get(path);
  if (!versions) return [heading("Artifact"), empty("It was forgotten", "Its title and all its versions are erased.")];
  const [v, from] = [Math.min(Number(query.get("v")) || current_version, current_version), Number(query.get("from"))];
  const forget = () =>
    send("POST", `${path}/forget`, {}).then(
      () => (toast("The artifact is forgotten."), (location.hash = "#/artifacts")),
    );
  const row = (/** @type {Version} */ it) =>
    h(
      "li",
      "item",
      h(
        "div",
        "grow",
        h("strong", {}, link(withQuery(here, { v: it.version }), `Version ${it.version}`)),
        h("p", "muted", facts(it), ", ", ago(it.at)),
      ),
      it.version !== v &&
        link(withQuery(here, { v: Math.max(v, it.version), from: Math.min(v, it.version) }), `Compare with ${v}`),
      h("a", { href: `${path}/versions/${it.version}/content`, download: title }, "Download"),
    );
  const older = from || v - 1;
  return [
    heading(
      title,
      conversation_id && ["Made in ", link(route`#/conversations/${conversation_id}`, conversation_id)],
      may("artifacts.forget") && forgetButton("artifact", "Its title and all its versions are erased.", forget),
    ),
    tabs([
      [withQuery(here, { v }), `Version ${v}`, !from],
      ...(older
        ? [
            /** @type {[string, string, boolean]} */ ([
              withQuery(here, { v, from: older }),
              `Changes since ${older}`,
              from > 0,
            ]),
          ]
        : []),
    ]),
    await (from ? changes(path, from, v) : content(path, versions[v - 1] ?? versions[0])),
    section("Versions", h("ul", "list", versions.map(row).reverse())),
  ];
}
