import { get, route, send } from "../api.js";
import { button, field, h, heading, notice, select, toast } from "../dom.js";
import { METERS } from "../format.js";

const LEVELS = [
  ["ask_first", "Ask first", "Every call waits for you."],
  ["safe", "Safe", "Reading files and searching go through."],
  ["autonomous", "Autonomous", "Every local call goes through."],
];
const CAPABILITIES =
  "read_files web_search write_files shell network delegate git_push deploy publish remote send".split(" ");

/** @param {string} title @param {string} about @param {Child[]} controls */
const group = (title, about, ...controls) =>
  h("fieldset", "card stack", h("legend", {}, title), h("p", "muted", about), controls);

/** @param {string} ariaLabel @param {string | undefined} value @param {boolean} [required] */
const text = (ariaLabel, value = "", required = true) =>
  h("input", { ariaLabel, placeholder: ariaLabel, value, required, spellcheck: false, autocapitalize: "off" });

/** @param {string} value */
function capability(value) {
  const input = text("Capability", value);
  input.setAttribute("list", "capabilities");
  return input;
}

/**
 * Rows that can be added and removed. `edit` gives a row's controls, and how to read them.
 * @template Item @param {Item[]} items @param {Item} blank @param {string} adding @param {(item: Item) => [Child, () => Item]} edit
 */
function rows(items, blank, adding, edit) {
  /** @type {Map<Element, () => Item>} */
  const readers = new Map();
  const list = h("div", "stack");
  const add = (/** @type {Item} */ item) => {
    const [controls, read] = edit(item);
    /** @type {HTMLElement} */
    const row = h(
      "div",
      "row entry",
      controls,
      button("Remove", () => (readers.delete(row), row.remove(), adder.focus()), "quiet"),
    );
    readers.set(row, read);
    return list.appendChild(row);
  };
  const adder = button(adding, () => add(blank).querySelector("input")?.focus());
  items.forEach(add);
  return { element: [list, h("div", {}, adder)], read: () => [...readers.values()].map((read) => read()) };
}

/** @param {Limits} limits @param {string} when */
function limitInputs(limits, when) {
  const shown = METERS.map(({ name, unit = 1 }) =>
    typeof limits[name] === "number" ? String(limits[name] / unit) : (JSON.stringify(limits[name]) ?? ""),
  );
  const inputs = METERS.map(({ label, unit }, index) =>
    h("input", {
      type: "number",
      min: "0",
      step: unit ? "any" : "1",
      placeholder: "No limit",
      ariaLabel: `${label} ${when}`,
      value: shown[index],
    }),
  );
  const read = (/** @type {(typeof METERS)[0]} */ { name, unit = 1 }, /** @type {number} */ index) => {
    const { value, valueAsNumber } = inputs[index];
    return [name, value === shown[index] ? limits[name] : value === "" ? undefined : Math.round(valueAsNumber * unit)];
  };
  return { inputs, read: () => Object.fromEntries(METERS.map(read)) };
}

/** @param {View} view */
export async function policy({ id, may }) {
  const scope = id || "global";
  const path = route`/hux/v1/policies/${scope}`;
  /** @type {Policy} */
  const policy = await get(path).catch((error) => {
    // A new one starts from the level that holds there, so that adding a grant loosens nothing else.
    const { level } = error.details;
    return level
      ? { revision: 0, level, grants: [], rules: [], budgets: {}, daily_budgets: {} }
      : Promise.reject(error);
  });

  const levels = LEVELS.map(([value]) =>
    h("input", { type: "radio", name: "level", value, checked: value === policy.level }),
  );
  const grants = rows(policy.grants, { capability: "", decision: "allow" }, "Add a grant", (grant) => {
    const [name, decision] = [
      capability(grant.capability),
      select(["allow", "ask", "deny"], grant.decision, { ariaLabel: "Decision" }),
    ];
    const until = grant.expires_at && h("small", "muted", `until ${new Date(grant.expires_at).toLocaleString()}`);
    return [[name, decision, until], () => ({ ...grant, capability: name.value.trim(), decision: decision.value })];
  });
  const rules = rows(policy.rules, { tool: "", capability: "" }, "Add a rule", (rule) => {
    const [tool, pattern, name] = [
      text("Tool", rule.tool),
      text("Pattern", rule.pattern, false),
      capability(rule.capability),
    ];
    const external = h("input", { type: "checkbox", checked: rule.external });
    const read = () => ({
      tool: tool.value.trim(),
      pattern: pattern.value || undefined,
      capability: name.value.trim(),
      external: external.checked || undefined,
    });
    return [[tool, pattern, name, h("label", "row", external, "External")], read];
  });
  const [perRun, perDay] = [
    limitInputs(policy.budgets, "for each run"),
    limitInputs(policy.daily_budgets, "for each day"),
  ];
  const shownFolders = policy.budgets.scope?.paths.join("\n") ?? "";
  const folders = h("textarea", {
    rows: 2,
    ariaLabel: "Folders",
    placeholder: "Anywhere",
    spellcheck: false,
    value: shownFolders,
  });
  const unset = notice(
    `No policy is set here, so ${id && id !== "global" ? "the wider ones hold" : "the level is Safe"}.`,
    "info",
  );

  const save = button(
    "Save",
    async () => {
      if (!form.reportValidity()) return;
      const paths = folders.value
        .split("\n")
        .map((line) => line.trim())
        .filter(Boolean);
      const within = folders.value === shownFolders ? policy.budgets.scope : paths.length ? { paths } : undefined;
      const level = levels.find((it) => it.checked)?.value;
      const terms = {
        level,
        grants: grants.read(),
        rules: rules.read(),
        budgets: { ...perRun.read(), scope: within },
        daily_budgets: perDay.read(),
      };
      const saved = await send("PUT", path, terms, policy.revision).catch((error) => {
        throw error.status === 409
          ? new Error("The policy has changed since this page was loaded, so nothing was saved. Reload it.")
          : error;
      });
      policy.revision = saved.revision;
      unset.remove();
      toast(`Saved as revision ${saved.revision}.`);
    },
    "primary",
  );

  const budgetRows = METERS.map(({ label }, index) => [
    h("span", {}, label),
    perRun.inputs[index],
    perDay.inputs[index],
  ]);
  const form = h(
    "form",
    {
      className: "stack",
      onsubmit: (event) => event.preventDefault(),
      onkeydown: (event) =>
        event.key === "Enter" && event.target instanceof HTMLInputElement && may("policies.put")
          ? save.click()
          : undefined,
    },
    !policy.revision && unset,
    group(
      "Level",
      "An external call always waits for you, whatever is set here.",
      h(
        "div",
        "levels",
        LEVELS.map(([, name, effect], index) =>
          h("label", {}, levels[index], h("strong", {}, name), h("small", "muted", effect)),
        ),
      ),
    ),
    group("Grants", "Each overrides the level for one capability. A deny at any scope wins.", grants.element),
    group(
      "Budgets",
      "Once one is used up, the gate blocks calls.",
      h("div", "budgets", h("span"), h("span", "muted", "Each run"), h("span", "muted", "Each day"), budgetRows),
    ),
    group("Folders", "Absolute paths, one to a line. A call that names a path outside them is blocked.", folders),
    group(
      "Rules",
      "They name a tool call's capability, ahead of the built-in ones. A pattern is a regular expression.",
      rules.element,
    ),
    h(
      "datalist",
      { id: "capabilities" },
      CAPABILITIES.map((value) => h("option", { value })),
    ),
    may("policies.put") && h("div", "row end sticky", save),
  );

  const other = h("input", {
    value: scope,
    pattern: "global|(project|conversation):.+",
    title: "global, project:ID or conversation:ID",
    spellcheck: false,
  });
  const onsubmit = (/** @type {Event} */ event) => (
    event.preventDefault(),
    (location.hash = route`#/policy/${other.value}`)
  );
  return [
    heading(
      "Policy",
      "What agents may do without asking.",
      h("form", { className: "row bottom", onsubmit }, field("Scope", other), h("button", {}, "Open")),
    ),
    form,
  ];
}
