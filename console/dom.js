// Elements are made from text and never from markup, so nothing that anyone wrote can become a part of the page.

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {string | Partial<HTMLElementTagNameMap[Tag]>} [properties] or just its classes
 * @param {Child[]} children
 * @returns {HTMLElementTagNameMap[Tag]}
 */
export function h(tag, properties = {}, ...children) {
  const element = document.createElement(tag);
  Object.assign(element, typeof properties === "string" ? { className: properties } : properties);
  return fill(element, children);
}

/** @param {string} tag @param {Record<string, string | number>} attributes @param {Child[]} children */
export function svg(tag, attributes, ...children) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  Object.entries(attributes).forEach(([name, value]) => element.setAttribute(name, String(value)));
  return fill(element, children);
}

/** @param {string} letter */
export const codeOf = (letter) => `U+${letter.codePointAt(0)?.toString(16).toUpperCase().padStart(4, "0")}`;

/** No text on any page can turn what follows it around. @param {Child} child @returns {(Node | string)[]} */
const nodes = (child) =>
  Array.isArray(child)
    ? child.flatMap(nodes)
    : child instanceof Node
      ? [child]
      : child || child === 0
        ? [String(child).replace(/[\u202a-\u202e\u2066-\u2069]/g, codeOf)]
        : [];

/** @template {Element} Parent @param {Parent} parent @param {Child[]} children @returns {Parent} */
export function fill(parent, ...children) {
  parent.replaceChildren();
  nodes(children).forEach((node) => parent.append(node));
  return parent;
}

/** @param {string} path */
export const icon = (path) =>
  svg("svg", { class: "icon", viewBox: "0 0 24 24", "aria-hidden": "true" }, svg("path", { d: path }));

/** @param {Child} text @param {Tone} [tone] */
export const badge = (text, tone = "plain") => h("span", `badge ${tone}`, text);

/** @param {string} href @param {Child} text */
export const link = (href, text) => h("a", { href }, text);

/** @param {Child} text @param {Tone} tone */
export const notice = (text, tone) =>
  h("p", { className: `notice ${tone}`, role: tone === "bad" ? "alert" : null }, text);

/** @param {string} title @param {Child} advice */
export const empty = (title, advice) => h("div", "empty", h("strong", {}, title), h("p", {}, advice));

/** @param {Child} title @param {Child} [about] @param {Child[]} controls */
export const heading = (title, about, ...controls) =>
  h("div", "heading", h("div", {}, h("h1", {}, title), h("p", "muted", about)), h("div", "row", controls));

/** @param {string} title @param {Child[]} children */
export const section = (title, ...children) => h("section", {}, h("h2", {}, title), children);

/** @param {string} label @param {Child} control */
export const field = (label, control) => h("label", "field", h("span", {}, label), control);

/** @param {string[]} values @param {string} chosen @param {Partial<HTMLSelectElement>} [properties] @param {string} [none] the name of "" */
export const select = (values, chosen, properties = {}, none = "") =>
  h(
    "select",
    properties,
    values.map((value) => h("option", { value, selected: value === chosen }, value || none)),
  );

/** @param {[href: string, text: string, isCurrent: boolean][]} choices */
export const tabs = (choices) =>
  h(
    "nav",
    "tabs",
    choices.map(([href, text, isCurrent]) => h("a", { href, ariaCurrent: isCurrent ? "page" : null }, text)),
  );

/** @param {Child} text @param {Tone} [tone] */
export function toast(text, tone = "good") {
  const element = notice(text, tone);
  document.getElementById("toasts")?.replaceChildren(element);
  setTimeout(() => element.remove(), 10_000);
}

/** A button that takes no second press until its work is done, and says if that fails. @param {Child} text @param {() => unknown} work @param {string} [className] */
export function button(text, work, className = "") {
  const onclick = async () => {
    if (element.ariaDisabled) return;
    element.ariaDisabled = "true";
    try {
      await work();
    } catch (error) {
      toast(/** @type {Error} */ (error).message, "bad");
    }
    element.ariaDisabled = null;
    // Its work may take it off the page, and the keyboard's place with it.
    setTimeout(
      () => document.activeElement === document.body && document.querySelector("main")?.focus({ preventScroll: true }),
      500,
    );
  };
  const element = h("button", { type: "button", className, onclick }, text);
  return element;
}

/**
 * Shows a dialog, and gives the choice that was made, or "" for none.
 * @param {string} title @param {Child} body @param {string[]} choices @param {string} [className] of their buttons
 * @returns {Promise<string>}
 */
export function ask(title, body, choices, className = "") {
  const close = (/** @type {string} */ text, choice = "", look = "") => button(text, () => dialog.close(choice), look);
  const buttons = h(
    "div",
    "row end",
    close("Cancel"),
    choices.map((choice) => close(choice, choice, className)),
  );
  /** @type {HTMLDialogElement} */
  const dialog = document.body.appendChild(h("dialog", { ariaLabel: title }, h("h2", {}, title), body, buttons));
  dialog.onkeydown = (event) => {
    if (event.key !== "Enter" || !(event.target instanceof HTMLInputElement)) return;
    event.preventDefault();
    dialog.close(choices[0]);
  };
  dialog.showModal();
  return new Promise((resolve) => {
    dialog.onclose = () => {
      dialog.remove();
      resolve(dialog.returnValue);
    };
  });
}

/** A button that erases something once that is confirmed. @param {string} what @param {string} effect @param {() => unknown} erase */
export const forgetButton = (what, effect, erase) =>
  button(
    "Forget",
    async () =>
      (await ask(`Forget this ${what}?`, h("p", {}, `${effect} That cannot be undone.`), ["Forget"], "danger solid")) &&
      erase(),
    "danger",
  );
