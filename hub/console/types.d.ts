// What the console's server sends. The Rust types are in src/, hub/explain and hub/client/src/watch/state.rs.

type State =
  | "Failed" | "Unscheduled" | "Unreachable" | "Unknown" | "Drifted" | "Unhealthy" | "Progressing" | "Waiting" | "Leaving" | "Ready";

interface Template { group?: string; kind: string; namespace?: string; name: string }
interface Outlook { state: State; reason: string; message: string; next?: string }
interface Notice { reason: string; message: string; next?: string }
interface Copy { state: State; message?: string; updated: boolean }

interface Member extends Outlook {
  name: string;
  labels: Record<string, string>;
  provider: string;
  region: string;
  taints: string[];
  kubernetesVersion: string;
  agentVersion: string;
  nodes?: { totalNum: number; readyNum: number };
  usage: { resource: string; allocatable: string; percent: number }[];
  orphans: number;
  replica: string;
  certificateExpiry?: string;
}

interface Row extends Outlook {
  template: Template;
  policy?: string;
  ready: number;
  targets: number;
  notices?: Notice[];
  version: string;
  cells: [first: number, count: number, state: State][];
}

interface Source { state: "Lost" | "Loading" | "Forbidden" | "Live"; message?: string }
interface Sources { namespace: string; clusters: Source; bindings: Source; clusterBindings: Source; silent: string | null; hubStopped: boolean; hubUnseen: boolean }

interface Delta {
  version: number;
  whole: boolean;
  sources: Sources;
  columns: string[];
  clusters: Record<string, Member | null>;
  rows: Record<string, Row | null>;
}

interface PolicyName { namespace?: string; name: string }

interface Stage {
  name: string;
  state: string;
  message?: string;
  targets: number;
  started: number;
  passed: number;
  silent: number;
  gates: string[];
  approvedBy?: string;
  approvedAt?: string;
}

interface Release extends Notice {
  number: number;
  created?: string;
  state: string;
  observed: boolean;
  stages: Stage[];
  changes: (Template & { change: string })[];
  paused: boolean;
  outdated: boolean;
  retryOf?: number;
  rolledBackTo?: number;
  failure?: string;
  excused: string[];
}

interface Staging { policy: PolicyName; title: string; latest?: Release; unknown?: string }

interface Choice {
  name: string;
  chosen: boolean;
  why: string;
  replicas?: number;
  arithmetic?: string;
  copy?: Copy;
  stage?: { name: string; release?: number };
}

interface Explanation extends Outlook {
  template: Template;
  notices: Notice[];
  revision: string;
  release?: Staging;
  policies: { policy: string; selects: boolean; governs: boolean; why: string }[];
  replicas?: string;
  clusters: Choice[];
  unseen: string[];
}

interface Field {
  path: string;
  values: { lines: { side: "Both" | "Old" | "New"; parts: [string, string, string] }[]; firstChanged?: number; remark?: string };
}

interface Group {
  template: Template;
  clusters: string[];
  owned: boolean;
  fields: Field[];
  omitted: number;
  managers: string[];
}
interface Differences { groups: Group[]; unchecked: number }

interface WorkloadAnswer {
  explanation: Explanation;
  hasPods: boolean;
  overrides: { policy: string; rule: number; clusters: string[]; fields: Field[] }[];
  differences: Differences;
  events: { time: string | null; warning: boolean; reason: string; message: string }[] | null;
  eventsError: string | null;
}

interface PodRow {
  namespace: string;
  name: string;
  state: State;
  status: string;
  node: string | null;
  created: string | null;
  containers: { name: string; restarts: number }[];
}
interface MemberEvent { time: string | null; warning: boolean; reason: string; message: string; count: number; object: string }
type PodsAnswer =
  | { exists: false }
  | { exists: true; pods: PodRow[]; omitted: number; doubts: string[]; events: MemberEvent[] | null; eventsError: string | null };
interface LogAnswer { lines: { time: string | null; text: string; omitted: number }[]; unfinished: string | null }

interface ClusterAnswer {
  explanation: Member & {
    conditions: { type: string; status: string; message: string; lastTransitionTime: string }[];
    holds: (Copy & { template: Template })[];
    orphanObjects: (Template & { reason?: string })[];
  };
  differences: Differences;
  omitted: number;
}

type Child = Node | string | number | false | null | undefined | Child[];

/** What the router shows. `draw` is called at every change of the fleet, and the other two when it is hidden and shown. */
interface View { title: string; element: HTMLElement; draw(): void; leave?(): void; restore?(): void }
interface Visit { view: View; scrolled: number }
