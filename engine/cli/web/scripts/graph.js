// A run as a picture: phases from left to right, each with its steps, its loop, and the runs of its children.

import { idOf, ofInstance } from "./address.js";
import { element } from "./dom.js";
import { badge, count, icon, isOpen, meaning } from "./words.js";

const CLEAN_UP = ["onFailure", "finally"];
const MOST_STEPS = 60;

/**
 * @param {Member} member
 * @returns {Content}
 */
export function graph(member) {
  const phases = member.phases.filter((phase) => phase.steps.length + phase.items.length > 0);
  if (phases.length === 0) return element("p.muted", {}, "This plan has no steps.");
  const main = phases.filter((phase) => !CLEAN_UP.includes(phase.name));
  const isParallel = member.status.run?.strategy === "parallel" && main.length > 1;
  const boxes = (/** @type {Phase[]} */ some) => some.map((phase) => phaseBox(phase, member));
  const first = isParallel
    ? element(
        "li.together",
        {},
        element("small", {}, "These phases run in parallel"),
        element("ul.parallel", {}, boxes(main)),
      )
    : boxes(main);
  return element("ol.phases", {}, first, boxes(phases.filter((phase) => !main.includes(phase))));
}

/**
 * @param {Phase} phase
 * @param {Member} member
 */
function phaseBox(phase, member) {
  const isParallel = phase.strategy === "parallel" && phase.steps.length > 1;
  const waits = member.status.approvals.some((approval) => approval.phase === phase.name);
  const kind = phase.itemCount > 0 ? "loop" : isParallel && "parallel";
  const shown = worthShowing(phase.steps);
  return element(
    `li.phase${CLEAN_UP.includes(phase.name) ? ".clean-up" : ""}`,
    {},
    element(
      "header",
      {},
      element("h3", {}, phase.name),
      kind && element("span.tag", {}, kind),
      badge(waits ? "WAITING" : phase.status),
    ),
    element(
      isParallel ? "ul.steps.parallel" : "ol.steps.serial",
      {},
      shown.map((step) => stepBox(step, phase, member)),
    ),
    shown.length < phase.steps.length &&
      element("small", {}, `Not shown: ${count(phase.steps.length - shown.length, "more step")}`),
    phase.itemCount > 0 && loop(phase, member),
  );
}

/**
 * Of very many steps, those that are at work or have failed.
 * @param {Step[]} steps
 */
function worthShowing(steps) {
  if (steps.length <= MOST_STEPS) return steps;
  const isQuiet = (/** @type {Step} */ step) => ["COMPLETE", "SKIPPED", "PENDING"].includes(step.status);
  return steps.filter((step) => !isQuiet(step)).slice(0, MOST_STEPS);
}

/**
 * @param {Phase} phase
 * @param {Member} member
 */
function loop(phase, member) {
  const later = phase.itemCount - phase.itemsSkipped - phase.items.length;
  const turn = (/** @type {Phase["items"][number]} */ item) =>
    element(
      "li",
      {},
      element("span.item", {}, item.label),
      element(
        "ol.chain",
        {},
        item.steps.map((step) => stepBox(step, phase, member)),
      ),
    );
  return element(
    "div.loop",
    {},
    element(
      "label",
      {},
      element("progress", { value: phase.itemsDone, max: phase.itemCount }),
      `${phase.itemsDone.toLocaleString()} of ${count(phase.itemCount, "item")} done`,
    ),
    phase.itemsSkipped > 0 && element("small", {}, `${count(phase.itemsSkipped, "item")} before these`),
    element("ol.turns", {}, phase.items.map(turn)),
    later > 0 && element("small", {}, `${count(later, "item")} after these`),
  );
}

/**
 * @param {Step} step
 * @param {Phase} phase
 * @param {Member} member
 */
function stepBox(step, phase, member) {
  const approval = member.status.approvals.find((it) => it.phase === phase.name && it.step === step.label);
  const [tone, word] = meaning(approval ? "approval" : step.status);
  const children = member.children.filter((child) =>
    step.tasks.some((task) => task.child === child.status.instance),
  );
  const tasks = step.tasks.length > 1 && ` · ${step.tasks.map((task) => task.name).join(", ")}`;
  const message = approval?.message ?? step.message;
  return element(
    `li.step.${tone}`,
    {},
    element(
      "div.title",
      {},
      icon(tone),
      element(
        "div",
        {},
        element("strong", {}, step.name),
        element("small", {}, word, step.attempts > 1 && ` · attempt ${step.attempts}`, tasks),
      ),
    ),
    message && element("p.message", {}, message),
    children.map((child) => childBox(child, step)),
  );
}

/**
 * A child's run is drawn while the step waits for it, or has failed with it.
 * @param {Member} child
 * @param {Step} step
 */
function childBox(child, step) {
  const { instance, state, run } = child.status;
  const matters =
    step.status !== "PENDING" &&
    step.status !== "COMPLETE" &&
    (isOpen(run?.status) || run?.status === "FATAL_ERROR");
  return element(
    "div.child",
    {},
    element(
      "header",
      {},
      element("span.tag", {}, "child"),
      element("a", { href: ofInstance(idOf(child.status)) }, instance),
      badge(state),
    ),
    matters && graph(child),
  );
}
