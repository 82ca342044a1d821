// One instance: how it stands, and its tabs.

import { cancel, rollBack, trigger } from "./actions.js";
import { idOf, ofInstance, pathOf } from "./address.js";
import { button } from "./dialog.js";
import { element } from "./dom.js";
import { graph } from "./graph.js";
import { liveHealth, liveObjects } from "./live.js";
import { notices } from "./notices.js";
import { Refusal, ask } from "./server.js";
import * as tables from "./tables.js";
import { timeline } from "./timeline.js";
import { absolute, badge, duration, icon, isOpen, relative, took } from "./words.js";

const TABS = { plan: "Plan", history: "History", revisions: "Revisions", objects: "Objects" };

/**
 * @param {Id} id
 * @param {string[]} rest What follows the instance in the address.
 * @returns {View}
 */
export function instanceView(id, [tab = "plan", run]) {
  return {
    title: id.name,
    refreshAfter: 750,
    async load() {
      /** @type {Instance} */
      const instance = await ask(pathOf(id));
      const chosen = tab === "runs" ? "history" : tab;
      const links = Object.entries(TABS).map(([name, label]) =>
        element(
          "a",
          {
            href: name === "plan" ? ofInstance(id) : ofInstance(id, name),
            "aria-current": name === chosen && "page",
          },
          label,
        ),
      );
      return element(
        "div",
        { "data-key": pathOf(id) },
        heading(instance),
        facts(instance.tree.status),
        element("section", {}, element("h2.unseen", {}, "Notices"), notices(instance)),
        element("nav.tabs", { "aria-label": "Parts of the instance" }, links),
        element("section", { "data-key": tab }, await content(instance, tab, run)),
      );
    },
  };
}

/**
 * @param {Instance} instance
 * @param {string} tab
 * @param {string | undefined} run
 */
async function content(instance, tab, run) {
  const { status } = instance.tree;
  if (tab === "plan")
    return status.run ? latestRun(instance, status.run) : element("p.muted", {}, "No plan has run yet.");
  if (tab === "history") return tables.history(instance);
  if (tab === "revisions") return tables.revisions(instance);
  if (tab === "objects") return objects(status);
  /** @type {Timeline | null} */
  const found = tab === "runs" && run ? await ask(pathOf(idOf(status), "runs", run)) : null;
  if (!found) throw new Refusal(`instance ${status.instance} has no such page or run`);
  return [
    runHeading(found, duration(took(found))),
    found.message && element("p.message", {}, found.message),
    tables.decisionsIn(found),
    timeline(found),
  ];
}

/**
 * @param {Instance} instance
 * @param {NonNullable<InstanceStatus["run"]>} run
 */
function latestRun({ tree, timeline: times }, run) {
  return [
    runHeading(run, times && duration(took(times))),
    element(
      "div.graph",
      { tabindex: 0, role: "group", "aria-label": `The phases of plan ${run.plan}` },
      graph(tree),
    ),
    run.warnings.map((warning) => element("p.warning-line", {}, icon("warning"), warning)),
    times && [element("h2", {}, "Timeline"), timeline(times)],
  ];
}

/**
 * @param {{id: number, plan: string, status: Status, cause: string, startedAt: Time}} run
 * @param {string | null} length
 */
function runHeading(run, length) {
  const facts = element(
    "small",
    {},
    `Run ${run.id} · cause: ${run.cause} · started `,
    relative(run.startedAt),
    length && !isOpen(run.status) && ` · took ${length}`,
  );
  return element("header.run", {}, element("h2", {}, `Plan ${run.plan}`), badge(run.status), facts);
}

/** @param {InstanceStatus} status */
function objects(status) {
  const found = liveObjects(status);
  return typeof found === "string" ? element("p.muted", {}, found) : tables.objects(status, found);
}

/**
 * A badge for how the objects are doing now. The state beside it tells only how the plans have ended.
 * @param {InstanceStatus} status
 */
function health(status) {
  if (status.state !== "CONVERGED") return null;
  const found = liveHealth(status);
  if (typeof found === "string" || found.health === null) return null;
  return element(
    "a",
    { href: ofInstance(idOf(status), "objects"), title: "The health of its objects" },
    badge(found.health),
  );
}

/** @param {Instance} instance */
function heading({ tree: { status, plans }, revisions }) {
  const { namespace, parent, run } = status;
  const trail = element(
    "nav.trail",
    { "aria-label": "Where this is" },
    element("a", { href: `#/?${new URLSearchParams({ namespace })}` }, namespace),
    parent && [" / ", element("a", { href: ofInstance({ namespace, name: parent }) }, parent)],
  );
  const toCancel = isOpen(run?.status) ? run?.plan : status.window?.waiting[0];
  const earlier = revisions.findLast((it) => it.state === "CONVERGED" && it.revision < status.revision);
  const choices = plans
    .filter((plan) => plan !== "cleanup")
    .map((plan) => button(`${plan}…`, trigger(status, plan)));
  const close = (/** @type {Event} */ event) =>
    /** @type {Element} */ (event.target).closest("details")?.removeAttribute("open");
  const buttons = element(
    "div.buttons",
    {},
    !status.uninstalling &&
      element(
        "details.menu",
        { "data-key": "plans" },
        element("summary.button", {}, "Run a plan"),
        element("div", { onclick: close }, choices),
      ),
    earlier && !parent && !status.uninstalling && button("Roll back…", rollBack(status, earlier.revision)),
    toCancel && button("Cancel…", cancel(status, toCancel)),
  );
  const title = element(
    "div.title",
    {},
    element("h1", {}, status.instance),
    badge(status.state),
    health(status),
    status.uninstalling && element("span.tag", {}, "being uninstalled"),
  );
  return element("header.heading", {}, element("div", {}, trail, title), buttons);
}

/** @param {InstanceStatus} status */
function facts(status) {
  const fact = (
    /** @type {string} */ name,
    /** @type {Content} */ value,
    /** @type {Content} */ detail = null,
  ) => element("div", {}, element("dt", {}, name), element("dd", {}, value, element("small", {}, detail)));
  const { revision, convergedRevision, window, policy } = status;
  const schedules = (status.schedules ?? []).map(({ plan, schedule, next: [next] }) => {
    const last = status.lastSuccess?.[plan];
    return fact(`Next ${plan}`, next ? absolute(next) : "Never", [
      element("code", {}, schedule),
      last ? [" · succeeded ", relative(last)] : " · no success yet",
    ]);
  });
  const opening = window?.next[0];
  return element(
    "dl.facts",
    {},
    fact(
      "Package",
      `${status.operator} ${status.operatorVersion}`,
      status.appVersion && `app ${status.appVersion}`,
    ),
    fact(
      "Revision",
      revision,
      convergedRevision !== revision &&
        (convergedRevision === null ? "none has converged" : `the last to converge was ${convergedRevision}`),
    ),
    schedules,
    window &&
      fact(
        "Next window",
        opening ? absolute(opening) : "Never",
        window.open ? "one is open now" : "closed now",
      ),
    policy.drift !== "ignore" && fact("On drift", policy.drift),
    status.managedBy && fact("Managed by", status.managedBy),
    status.queued.length > 0 && fact("Queued", status.queued.join(", ")),
  );
}
