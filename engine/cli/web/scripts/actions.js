// What a person can do. Each function describes one action: its words in the dialog, its request and its command.

import { idOf } from "./address.js";

/** @param {Id} id */
const about = (id) => ["--instance", id.name, "-n", id.namespace];

/**
 * @param {"approve" | "reject"} action
 * @param {Id} instance
 * @param {Approval} approval
 */
function decision(action, instance, approval) {
  const step = `${approval.phase}/${approval.step}`;
  return {
    request: { action, instance, run: approval.run, step },
    command: ["plan", action, ...about(instance), "--run", String(approval.run), `--step=${step}`],
    takesComment: true,
    asked: approval.since,
  };
}

/** @type {(id: Id, approval: Approval) => Action} */
export const approve = (id, approval) => ({
  ...decision("approve", id, approval),
  title: `Approve ${approval.step} in ${id.name}?`,
  explanation: approval.message,
  verb: "Approve",
  hasPreview: true,
});

/** @type {(id: Id, approval: Approval) => Action} */
export const reject = (id, approval) => ({
  ...decision("reject", id, approval),
  title: `Reject ${approval.step} in ${id.name}?`,
  explanation: `The step fails, and plan ${approval.plan} stops after its clean-up. A retry asks again.`,
  verb: "Reject",
  isRisky: true,
});

/** @type {(proposal: Proposal) => Action} */
export const upgrade = (proposal) => ({
  title: `Upgrade ${proposal.changes.map((change) => change.instance).join(" and ")}?`,
  explanation: `This carries out proposal ${proposal.id}, unless an instance or a package has changed since it was made.`,
  verb: "Upgrade",
  request: { action: "upgrade", proposal: proposal.id },
  command: ["upgrades", "approve", proposal.id],
  hasPreview: true,
  takesNow: true,
});

/** @type {(seen: InstanceStatus) => Action} */
export const retry = (seen) => ({
  title: `Retry what has failed or is unfinished in ${seen.instance}?`,
  explanation:
    "Each plan that stands failed goes on, and so does the latest run. Tasks that have completed are repeated only where a clean-up may have undone them.",
  verb: "Retry",
  hasPreview: true,
  request: { action: "retry", instance: idOf(seen) },
  command: ["plan", "retry", ...about(idOf(seen))],
  seen,
  takesNow: seen.window?.open === false,
});

/** @type {(seen: InstanceStatus, plans: string) => Action} */
export const startNow = (seen, plans) => ({
  ...retry(seen),
  title: `Start plan ${plans} in ${seen.instance} outside its window?`,
  explanation: "The package marks it as disruptive. Whatever else has failed in the instance is retried too.",
  verb: "Start now",
  command: [...retry(seen).command, "--now"],
  startsNow: true,
});

/** @type {(seen: InstanceStatus, plan: string) => Action} */
export const cancel = (seen, plan) => ({
  title: `Cancel plan ${plan} in ${seen.instance}?`,
  explanation: "Its tasks stop, in the children too, and its clean-up runs. What it has applied stays.",
  verb: "Cancel the plan",
  request: { action: "cancel", instance: idOf(seen) },
  command: ["plan", "cancel", ...about(idOf(seen))],
  seen,
  isRisky: true,
});

/** @type {(seen: InstanceStatus, plan: string) => Action} */
export const trigger = (seen, plan) => ({
  title: `Run plan ${plan} in ${seen.instance}?`,
  explanation: "It runs when its turn comes, with the instance's present values.",
  verb: "Run",
  request: { action: "trigger", instance: idOf(seen), plan },
  command: ["plan", "trigger", ...about(idOf(seen)), `--name=${plan}`],
  seen,
  hasPreview: true,
  takesNow: seen.window?.open === false,
});

/** @type {(seen: InstanceStatus, to: number) => Action} */
export const rollBack = (seen, to) => ({
  title: `Roll ${seen.instance} back to revision ${to}?`,
  explanation:
    "The steps that have started since are undone where the package says how. Then that revision is deployed again.",
  verb: "Roll back",
  request: { action: "rollback", instance: idOf(seen), to },
  command: ["rollback", ...about(idOf(seen)), "--to", String(to)],
  seen,
  isRisky: true,
  hasPreview: true,
});
