// The parts of the API's records that the console reads. `contracts/schemas/` has them whole.

type Child = Node | string | number | false | null | undefined | Child[];
type Tone = "good" | "warn" | "bad" | "info" | "plain";

/** What a page is drawn with. The signal fires when it is left. */
interface View {
  id: string;
  query: URLSearchParams;
  signal: AbortSignal;
  may(action: string): boolean;
  key: OwnKey;
}

interface Page<Item> {
  items: Item[];
  next: string | number | null;
  position: number;
}
interface OwnKey {
  id: string;
  tenant_slot: string | null;
  subject: string | null;
  scopes: string[];
  actions: string[];
}

interface Approval {
  id: string;
  status: string;
  conversation_id: string;
  run_id: string;
  capability: string;
  external: boolean;
  argument_hash: string | null;
  verified: boolean;
  scrubbed: number;
  created_at: string;
  expires_at: string;
  choice: string | null;
  used_at: string | null;
  request?: { summary: string; tool?: string; arguments?: unknown; evidence: { kind: string; id: string }[] };
}

interface Run {
  id: string;
  status: string;
  conversation_id: string;
  parent_run_id: string | null;
  started_at: string;
}
interface Balance {
  limits: Record<string, number | undefined>;
  spent: Record<string, number>;
}
interface Budget extends Balance {
  daily: Balance;
  unmetered: string[];
}
interface Receipt {
  outcome: "cancelled" | "already_complete" | "failed_to_cancel";
  requested_at: string;
  reason?: string;
  side_effects: { capability: string; released_at: string; approval_id: string }[];
}
interface Conversation {
  id: string;
  title?: string;
  last_activity_at: string;
}
interface Activity {
  seq: number;
  position: number;
  at: string;
  kind: string;
  conversation_id: string;
  run_id?: string;
  summary?: string;
  detail?: Record<string, unknown>;
}

interface Grant {
  capability: string;
  decision: string;
  expires_at?: string;
}
interface Rule {
  tool: string;
  pattern?: string;
  capability: string;
  external?: boolean;
}
type Limits = Record<string, number | { paths: string[] } | undefined> & { scope?: { paths: string[] } };
interface Policy {
  revision: number;
  level: string;
  grants: Grant[];
  rules: Rule[];
  budgets: Limits;
  daily_budgets: Limits;
}

interface Memory {
  id: string;
  revision: number;
  status: string;
  scope: string;
  sensitivity: string;
  created_at: string;
  content?: string;
  topic?: string;
  supersedes?: string;
  provenance: { trust: string; conversation_id?: string };
}

interface Version {
  version: number;
  at: string;
  content_ref: { bytes: number; mime: string };
}
interface Artifact {
  id: string;
  title?: string;
  updated_at: string;
  current_version: number;
  conversation_id?: string;
  versions?: Version[];
}

interface Repository {
  slug: string;
  head_sha: string | null;
  checkout_error: string | null;
  backlog_statuses: string[];
}
interface Task {
  uuid: string;
  canonical_id: string;
  title: string;
  status: string;
  priority: string | null;
  ready: boolean;
  stalled: boolean;
  blocking_reason: string | null;
  depends_on: string[];
  source_path: string;
}
interface Finding {
  id: string;
  severity: string;
  path: string;
  line: number;
  message: string;
}

interface LogRecord {
  position: number;
  at: string;
  type: string;
  correlation_id: string;
  actor: { id: string };
  data: Record<string, any>;
}
interface VolumeStep {
  start: string;
  families: Record<string, number>;
}

interface JSON {
  rawJSON?(text: string): unknown;
  isRawJSON?(value: unknown): boolean;
}
