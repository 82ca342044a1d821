// What an instance needs of a person, each with the button that deals with it.

import { retry, startNow, trigger } from "./actions.js";
import { idOf } from "./address.js";
import { approvalCard, proposalCard } from "./decisions.js";
import { button } from "./dialog.js";
import { element } from "./dom.js";
import { icon, relative } from "./words.js";

/**
 * @param {import("./words.js").Tone} tone
 * @param {string} title
 * @param {Content} text
 * @param {Content} buttons
 */
function notice(tone, title, text, buttons = null) {
  return element(
    `article.notice.${tone}`,
    { "data-key": title },
    icon(tone),
    element("div", {}, element("h3", {}, title), element("p.message", {}, text)),
    element("div.buttons", {}, buttons),
  );
}

/**
 * @param {Member} member
 * @returns {Content}
 */
function approvalsIn({ status, children }) {
  return [
    status.approvals.map((approval) => approvalCard(idOf(status), approval)),
    children.map(approvalsIn),
  ];
}

/** @param {Instance} instance */
export function notices({ tree, needs, proposal, isAbandoned, hasMissedASlot, failingPlans }) {
  const { status } = tree;
  const { run, window, rolledBack } = status;
  const stopped =
    run && (run.status === "FATAL_ERROR" || run.status === "CANCELLED") && status.state === "CONVERGED"
      ? [run]
      : [];
  const failures = [...status.failures, ...stopped].map(({ plan, status: how, message }) =>
    notice(
      "bad",
      `Plan ${plan} ${how === "CANCELLED" ? "was cancelled" : "has failed"}`,
      message,
      button("Retry…", retry(status), "primary"),
    ),
  );
  const earlierFailures = failingPlans
    .filter((plan) => plan !== run?.plan)
    .map((plan) =>
      notice(
        "bad",
        `Plan ${plan} failed when it last ran`,
        "The history tells why.",
        button(`Run ${plan} again…`, trigger(status, plan)),
      ),
    );
  const opening = window?.next[0];
  const drift = (status.drift ?? []).map(
    (it) => `${it.kind} ${it.name} is ${it.drift}${it.reason ? `: ${it.reason}` : ""}`,
  );
  const overdue = (status.schedules ?? []).filter(({ due }) => due && Date.parse(due) < Date.now());
  return [
    failures,
    earlierFailures,
    approvalsIn(tree),
    window?.waiting[0] &&
      opening &&
      notice(
        "waiting",
        `Plan ${window.waiting.join(", ")} waits for a window`,
        ["The next opens ", relative(opening), "."],
        button("Start now…", startNow(status, window.waiting.join(", "))),
      ),
    isAbandoned &&
      status.approvals.length === 0 &&
      notice(
        "warning",
        "No process is running this instance",
        "Its work goes on when phaseline serve, resume or a controller takes it up.",
        button("Resume…", retry(status)),
      ),
    hasMissedASlot &&
      notice(
        "warning",
        "No process keeps the schedules",
        "A slot has passed, and its plan has not started. Schedules need phaseline serve or a controller.",
      ),
    needs.includes("overdue") &&
      notice(
        "warning",
        "A scheduled plan is overdue",
        overdue.map(
          ({ plan, due }) => due && [`${plan} was due `, relative(due), ", and has not succeeded since. "],
        ),
      ),
    drift.length > 0 && notice("warning", "Objects have drifted", drift.join("\n")),
    rolledBack &&
      notice(
        "dropped",
        `Revision ${rolledBack.from} was left by a rollback`,
        `The desired revision equals revision ${rolledBack.to}.`,
      ),
    proposal && proposalCard(proposal),
  ];
}
