// What waits for a person's decision: steps that ask for an approval, and upgrade proposals.

import { approve, reject, upgrade } from "./actions.js";
import { ofInstance } from "./address.js";
import { button } from "./dialog.js";
import { element } from "./dom.js";
import { ask } from "./server.js";
import { icon, relative } from "./words.js";

/** @returns {View} */
export function decisionsView() {
  return {
    title: "Approvals",
    refreshAfter: 2000,
    async load() {
      /** @type {Decisions} */
      const { approvals, approvalCount, proposals, proposalCount } = await ask("decisions", {
        timeout: 30000,
      });
      return [
        element("h1", {}, "Approvals"),
        section(
          "Steps that wait",
          approvals.map((it) => approvalCard(it, it.approval)),
          approvalCount,
          "No step waits for an approval.",
        ),
        section("Upgrade proposals", proposals.map(proposalCard), proposalCount, "No upgrade is proposed."),
      ];
    },
  };
}

/**
 * @param {string} title
 * @param {Node[]} cards
 * @param {number} total
 * @param {string} ifEmpty
 */
function section(title, cards, total, ifEmpty) {
  const rest =
    total > cards.length &&
    element("p.muted", {}, `${(total - cards.length).toLocaleString()} more follow these.`);
  return element(
    "section",
    {},
    element("h2", {}, title, element("span.count", {}, total)),
    total > 0 ? cards : element("p.muted", {}, ifEmpty),
    rest,
  );
}

/**
 * @param {Id} id
 * @param {Approval} approval
 */
export function approvalCard({ namespace, name }, approval) {
  const id = { namespace, name };
  return element(
    "article.notice.waiting",
    { "data-key": `${namespace}/${name}/${approval.run}/${approval.phase}/${approval.step}` },
    icon("waiting"),
    element(
      "div",
      {},
      element(
        "h3",
        {},
        element("a", { href: ofInstance(id) }, `${namespace}/${name}`),
        ` needs approval in plan ${approval.plan}`,
      ),
      element("p.message", {}, approval.message),
      element(
        "small",
        {},
        `Step ${approval.phase}/${approval.step}`,
        approval.since && [" · asked ", relative(approval.since)],
        approval.deadline && [" · times out ", relative(approval.deadline)],
      ),
    ),
    element(
      "div.buttons",
      {},
      button("Approve…", approve(id, approval), "primary"),
      button("Reject…", reject(id, approval)),
    ),
  );
}

/** @param {Proposal} proposal */
export function proposalCard(proposal) {
  const changes = proposal.changes.map((change) => [
    element(
      "h3",
      {},
      element(
        "a",
        { href: ofInstance({ namespace: proposal.namespace, name: change.instance }) },
        `${proposal.namespace}/${change.instance}`,
      ),
      ` can move from ${change.operator} ${change.from} to ${change.hops.join(", then ")}`,
    ),
    change.children.map((child) =>
      element("p", {}, `Child ${child.instance}: ${child.from ?? "new"} → ${child.to ?? "dropped"}`),
    ),
    change.plans.length > 0 &&
      element("p", {}, `It runs ${change.plans.map((run) => `${run.plan} in ${run.instance}`).join(", ")}.`),
  ]);
  return element(
    "article.notice",
    { "data-key": proposal.id },
    icon("waiting"),
    element(
      "div",
      {},
      changes,
      proposal.obstacle && element("p.message", {}, `It cannot be approved: ${proposal.obstacle}`),
      element("small", {}, `Why it waits: ${proposal.reason}`),
    ),
    !proposal.obstacle && element("div.buttons", {}, button("Upgrade…", upgrade(proposal))),
  );
}
