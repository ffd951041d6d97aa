import { first, get, route, send } from "../api.js";
import { ask, badge, button, empty, fill, h, heading, notice, section, tabs, toast } from "../dom.js";
import { members, status } from "../format.js";
import { keyed } from "../list.js";
import { keepCurrent, poll } from "../live.js";

const WORKPLAN_STATUSES = ["todo", "wait", "progress", "done", "cancel"];
const CARDS_AT_FIRST = 25;

/** @param {Task} task */
const isInWorkplan = (task) => task.source_path.startsWith("workplans/");

/** @param {string} name */
const fold = (name) => name.toLowerCase().replace(/[\s_-]/g, "");

/** @param {string | null} sha */
const commit = (sha) => h("code", { title: sha ?? "" }, sha?.slice(0, 10));

/** @param {Finding} finding */
const findingRow = ({ severity, path, line, message }) =>
  h("li", "item", h("div", "grow", message, h("p", "muted", h("code", {}, `${path}:${line}`))), status(severity));

/** @param {View} view */
export async function work(view) {
  /** @type {Repository[]} */
  const repos = (await first("/repo/v0/repos", {}, Infinity)).items;
  const slug = view.id || repos[0]?.slug;
  if (!slug)
    return [
      heading("Work", "The tasks in your repositories."),
      empty("No repository is registered", ["Add one with ", h("code", {}, "docket repo add PATH"), "."]),
    ];
  const { about, parts } = await board(slug, view);
  return [
    heading("Work", about),
    tabs(repos.map((it) => [route`#/work/${it.slug}`, it.slug, it.slug === slug])),
    parts,
  ];
}

/** @param {string} slug @param {View} view */
async function board(slug, { key, signal }) {
  const [path, mayMove] = [route`/repo/v0/repos/${slug}`, key.scopes.includes("repo:command:work_status")];
  const [about, news, lanes, findings] = [h("span"), h("div", "stack"), h("div", "board"), h("div")];
  const [trouble, lastMove] = [news.appendChild(h("div")), news.appendChild(h("div", { role: "status" }))];
  /** @type {Repository} */
  let repo;
  /** @type {Task[]} */
  let tasks = [];
  /** @type {Task | undefined} */
  let dragged;
  /** The one to give the focus back to, once it is in its new column. */
  let justMoved = "";
  const statusesOf = (/** @type {Task} */ task) => (isInWorkplan(task) ? WORKPLAN_STATUSES : repo.backlog_statuses);

  /** @param {Task} task @param {string} to */
  async function move({ uuid, canonical_id, source_path }, to) {
    const params = { task_id: canonical_id, status: to, source_path };
    const { evidence } = await send("POST", "/repo/v0/commands", {
      command: { type: "repo.work.update_task_status", repo: { slug }, params },
    });
    fill(
      lastMove,
      notice([`${canonical_id} is now ${to}, in the commit `, commit(evidence.git_sha), ` of ${source_path}.`], "good"),
    );
    justMoved = uuid;
    refresh();
  }

  /** @param {Task} task */
  function card(task) {
    const { canonical_id: id, title, priority, source_path: file, depends_on, blocking_reason } = task;
    const open = async () => {
      const facts = members({
        status: task.status,
        file,
        ...(depends_on.length && { "depends on": depends_on.join(", ") }),
        ...(blocking_reason && { "blocked by": blocking_reason }),
      });
      const others = mayMove ? statusesOf(task).filter((it) => it !== task.status) : [];
      const to = await ask(
        `${id}: ${title}`,
        [h("div", "call", facts), mayMove && h("p", "muted", "Moving it makes one commit. Move it to:")],
        others,
      );
      if (to) await move(task, to);
    };
    const marks = h(
      "span",
      "row",
      h("code", "grow muted", id),
      task.stalled && badge("stalled", "warn"),
      task.ready && badge("ready", "good"),
      priority && status(priority),
    );
    const element = Object.assign(button([h("span", {}, title), marks], open, "task"), {
      id: task.uuid,
      draggable: mayMove,
    });
    element.ondragstart = (event) => ((dragged = task), event.dataTransfer?.setData("text/plain", id));
    return element;
  }

  /** @param {string} name */
  function lane(name) {
    const [total, cards] = [badge(""), h("div", "stack")];
    const [show, more] = [keyed(cards, card), button("Show more", () => ((wanted *= 4), update()), "quiet")];
    const element = h("section", { className: "lane", ariaLabel: name }, h("h2", "row", name, total), cards, more);
    const target = () =>
      dragged && fold(dragged.status) !== fold(name)
        ? statusesOf(dragged).find((it) => fold(it) === fold(name))
        : undefined;
    element.ondragover = (event) => target() && event.preventDefault();
    element.ondrop = (event) => (
      event.preventDefault(),
      dragged && move(dragged, target() ?? name).catch((error) => toast(error.message, "bad"))
    );
    let wanted = CARDS_AT_FIRST;
    const update = () => {
      const its = tasks.filter((task) => fold(task.status) === fold(name));
      show(its.filter((task, index) => index < wanted || task.uuid === justMoved));
      [total.textContent, more.hidden] = [String(its.length), its.length <= wanted];
    };
    return { element, update };
  }

  /** @type {Map<string, ReturnType<typeof lane>>} */
  const made = new Map();
  const showLanes = keyed(lanes, (/** @type {string} */ name) => {
    const its = lane(name);
    made.set(name, its);
    return its.element;
  });
  const refresh = await keepCurrent(
    signal,
    ({ kind }) => kind === "side_effect.released",
    async () => {
      const [{ data }, open] = await Promise.all([get(path), first(`${path}/findings`, { open_only: true }, 200)]);
      if (data.head_sha !== repo?.head_sha) {
        tasks = (await first(`${path}/work`, { kind: "task" }, Infinity)).items.map((task) => ({
          ...task,
          head_sha: null,
          observed_at: null,
        }));
        tasks.sort((a, b) => a.canonical_id.localeCompare(b.canonical_id, "en", { numeric: true }));
      }
      repo = data;
      const names = [
        ...repo.backlog_statuses,
        ...(tasks.some(isInWorkplan) ? WORKPLAN_STATUSES : []),
        ...new Set(tasks.map((task) => task.status)),
      ];
      showLanes(names.filter((name, index) => names.findIndex((it) => fold(it) === fold(name)) === index));
      made.forEach((it) => it.update());
      if (document.activeElement === document.body) document.getElementById(justMoved)?.focus();
      fill(
        about,
        repo.head_sha
          ? ["The tasks as of ", commit(repo.head_sha), mayMove ? ". Moving a card makes a commit." : "."]
          : "Nothing is indexed yet.",
      );
      fill(
        trouble,
        repo.checkout_error && notice(`Its checkout cannot be read: ${repo.checkout_error}`, "bad"),
        !tasks.length && empty("It has no tasks", "Docket reads workplans/ and backlog/."),
      );
      fill(
        findings,
        open.items.length
          ? h("ul", "list", open.items.map(findingRow))
          : h("p", "muted", "Nothing is wrong with the work files."),
        open.hasMore && notice("There are more. Run docket repo findings.", "info"),
      );
    },
  );
  poll(signal, refresh);
  return { about, parts: h("div", {}, news, lanes, section("Findings", findings)) };
}
