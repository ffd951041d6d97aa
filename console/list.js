// Lists that change while someone is reading them.

import { first } from "./api.js";
import { button, fill, h } from "./dom.js";
import { keepCurrent } from "./live.js";

const PAGE = 30;

/**
 * Gives a function that shows items in `parent`. Those that have not changed keep their elements, and so the focus.
 * @template Item @param {Element} parent @param {(item: Item) => Element} draw
 */
export function keyed(parent, draw) {
  /** @type {Map<string, Element>} */
  let drawn = new Map();
  return (/** @type {Item[]} */ items) => {
    const before = drawn;
    drawn = new Map(items.map((item) => ((key) => [key, before.get(key) ?? draw(item)])(JSON.stringify(item))));
    before.forEach((element, key) => drawn.has(key) || element.remove());
    let next = parent.firstElementChild;
    for (const element of drawn.values()) {
      if (element === next) next = element.nextElementSibling;
      else parent.insertBefore(element, next);
    }
  };
}

/**
 * A list from the API, kept current, with a button for more.
 * @template Item
 * @param {AbortSignal} signal
 * @param {{path: string, query: Record<string, unknown>, draw: (item: Item) => Element, none: Child,
 *   matters?: (event: Activity) => boolean, keep?: (item: Item) => boolean}} options
 */
export async function liveList(signal, { path, query, draw, none, matters = () => false, keep = () => true }) {
  const [rows, end] = [h("ul", "list"), h("div", "more")];
  const [show, more] = [keyed(rows, draw), button("Show more", () => ((wanted += PAGE), refresh()))];
  let wanted = PAGE;
  const refresh = await keepCurrent(signal, matters, async () => {
    const { items, hasMore } = await first(path, query, wanted);
    show(items.filter(keep));
    if (!hasMore || !more.isConnected) fill(end, hasMore ? more : !rows.firstChild && none);
  });
  return { element: h("div", {}, rows, end), refresh };
}

/** A row that leads somewhere. @param {string} href @param {Child} title @param {Child} about @param {Child[]} aside */
export const linkRow = (href, title, about, ...aside) =>
  h(
    "li",
    {},
    h("a", { href, className: "item" }, h("div", "grow", h("strong", {}, title), h("p", "muted", about)), aside),
  );
