// What the server answers. `src/page` makes these.

type Time = string;
type Status =
  "NEVER_RUN" | "PENDING" | "IN_PROGRESS" | "COMPLETE" | "ERROR" | "FATAL_ERROR" | "CANCELLED" | "SKIPPED";
type State = "CONVERGED" | "FAILED" | "IN_PROGRESS";
type Need = "failed" | "approval" | "plan-failed" | "overdue" | "drift" | "proposal";

interface Id {
  namespace: string;
  name: string;
}
interface Session {
  canAct: boolean;
  isReadOnly: boolean;
  options: string;
}

interface Row extends Id {
  parent: string | null;
  operator: string;
  version: string;
  state: State;
  run: { plan: string; status: Status; updatedAt: Time } | null;
  needs: Need[];
  detail: string | null;
  waitsForWindow: boolean;
  nextSlot: [Time, string] | null;
}

interface List {
  total: number;
  unreadable: number;
  all: number;
  counts: Record<string, number>;
  found: number;
  page: number;
  pages: number;
  items: Row[];
  namespaces: string[];
}

interface Approval {
  step: string;
  phase: string;
  plan: string;
  run: number;
  message: string;
  since: Time | null;
  deadline: Time | null;
}

interface Proposal {
  id: string;
  namespace: string;
  reason: string;
  obstacle: string | null;
  waitsForWindow?: boolean;
  changes: {
    instance: string;
    operator: string;
    from: string;
    hops: string[];
    size: string;
    children: { instance: string; from: string | null; to: string | null }[];
    plans: { instance: string; plan: string }[];
  }[];
}

interface Decisions {
  approvals: (Id & { approval: Approval })[];
  approvalCount: number;
  proposals: Proposal[];
  proposalCount: number;
}

interface InstanceStatus {
  instance: string;
  namespace: string;
  uid: string;
  state: State;
  revision: number;
  convergedRevision: number | null;
  operator: string;
  operatorVersion: string;
  appVersion: string | null;
  parent: string | null;
  managedBy?: string;
  uninstalling: boolean;
  queued: string[];
  failures: { plan: string; status: Status; message: string | null }[];
  approvals: Approval[];
  policy: { drift: string; timeZone: string; windows?: string[] };
  schedules?: { plan: string; schedule: string; next: Time[]; due: Time | null }[];
  window?: { open: boolean; next: Time[]; waiting: string[] };
  lastSuccess?: Record<string, Time>;
  drift?: { instance: string; kind: string; name: string; drift: string; reason: string | null }[];
  repairs?: { at: Time; kind: string; name: string; succeeded: boolean; message: string }[];
  rolledBack?: { from: number; to: number };
  run: {
    id: number;
    plan: string;
    status: Status;
    cause: string;
    message: string | null;
    strategy: string;
    startedAt: Time;
    warnings: string[];
  } | null;
}

interface Step {
  name: string;
  label: string;
  status: Status;
  message: string | null;
  attempts: number;
  tasks: { name: string; status: Status; child?: string }[];
}

interface Phase {
  name: string;
  status: Status;
  strategy: string;
  steps: Step[];
  items: { label: string | null; steps: Step[] }[];
  itemCount: number;
  itemsDone: number;
  itemsSkipped: number;
}

interface Member {
  status: InstanceStatus;
  phases: Phase[];
  plans: string[];
  children: Member[];
}

interface Run {
  id: number;
  plan: string;
  status: Status;
  cause: string;
  revision: number | null;
  message: string | null;
  operatorVersion: string;
  startedAt: Time;
  finishedAt: Time | null;
  approvals?: { step: string; approved: boolean; by: string | null; comment: string | null }[];
}

interface Timeline extends Run {
  steps: {
    phase: string;
    step: string;
    status: Status;
    attempts: number;
    startedAt: Time;
    finishedAt: Time | null;
    critical: boolean;
  }[];
}

interface Revision {
  revision: number;
  operatorVersion: string;
  changed: string[];
  cause: string;
  by: string | null;
  createdAt: Time;
  state: string;
}

interface Instance {
  tree: Member;
  history: Run[];
  /** That of the latest run. */
  timeline: Timeline | null;
  revisions: Revision[];
  isAbandoned: boolean;
  hasMissedASlot: boolean;
  failingPlans: string[];
  needs: Need[];
  proposal: Proposal | null;
}

interface LiveObject {
  instance: string;
  kind: string;
  name: string;
  health: string;
  reason: string | null;
  drift: string | null;
  driftReason: string | null;
  fields: string[];
}

interface Preview {
  runs: { instance: string; plan: string; reason: string }[];
  changes: {
    instance: string;
    kind: string;
    name: string;
    action: string;
    restarts: boolean;
    fields: string[];
  }[];
  changeCount: number;
  warnings: string[];
  failure: string | null;
}

// What the page's own modules pass around.

type Content = Node | string | number | false | null | undefined | Content[];

interface View {
  title: string;
  /** In milliseconds. */
  refreshAfter: number;
  load(): Promise<Content>;
}

interface Action {
  /** When the question that it answers was asked. */
  asked?: Time | null;
  title: string;
  explanation: string;
  /** The text of the button that confirms it. */
  verb: string;
  /** What the server is sent. */
  request: object;
  /** The words of the command that does the same. */
  command: string[];
  seen?: InstanceStatus;
  isRisky?: boolean;
  hasPreview?: boolean;
  takesComment?: boolean;
  takesNow?: boolean;
  startsNow?: boolean;
}
