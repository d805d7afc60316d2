import { MillraceError } from "../runtime/errors.ts";
import type { TopicPartition } from "./cluster.ts";
import type { ProduceResult } from "./produce.ts";
import type { Gap } from "./reads.ts";

interface ErrorKind {
  readonly status: number;
  readonly retryable: boolean;
}

const refused = (status: number): ErrorKind => ({ status, retryable: false });
const transient = (status: number): ErrorKind => ({ status, retryable: true });

/** Every code that the API can answer with. docs/errors.md gives the recovery for each. */
export const ERROR_KINDS = {
  invalid_request: refused(400),
  invalid_json: refused(400),
  invalid_gzip: refused(400),
  invalid_record: refused(400),
  invalid_batch: refused(400),
  invalid_cursor: refused(400),
  offset_out_of_range: refused(400),
  not_enough_brokers: refused(400),
  group_full: refused(400),
  unauthorized: refused(401),
  forbidden: refused(403),
  forbidden_origin: refused(403),
  tls_required: refused(403),
  route_not_found: refused(404),
  topic_not_found: refused(404),
  broker_not_found: refused(404),
  group_not_found: refused(404),
  subscription_not_found: refused(404),
  key_not_found: refused(404),
  method_not_allowed: refused(405),
  topic_exists: refused(409),
  subscription_exists: refused(409),
  topic_protected: refused(409),
  election_refused: refused(409),
  recovery_refused: refused(409),
  needs_format_level: refused(409),
  offsets_changed: refused(409),
  unknown_producer: refused(409),
  stale_sequence: refused(409),
  group_in_use: refused(409),
  member_fenced: refused(409),
  assignment_lost: refused(409),
  session_expired: refused(409),
  transaction_conflict: refused(409),
  idempotency_conflict: refused(409),
  topic_grown: transient(409),
  gap: refused(410),
  topic_recreated: refused(410),
  too_large: refused(413),
  overloaded: transient(429),
  quota_exceeded: transient(429),
  internal_error: transient(500),
  unsupported_format: refused(500),
  object_missing: refused(500),
  object_corrupt: refused(500),
  sequence_ahead: transient(503),
  transaction_aborted: transient(503),
  leader_unavailable: transient(503),
  not_enough_replicas: transient(503),
  partition_closed: transient(503),
  disk_full: transient(503),
  table_unavailable: transient(503),
  bucket_unavailable: transient(503),
  sts_unavailable: transient(503),
  unavailable: transient(503),
  needs_recovery: refused(503),
} satisfies Record<string, ErrorKind>;

export type ErrorCode = keyof typeof ERROR_KINDS;

export function isErrorCode(code: string): code is ErrorCode {
  return Object.hasOwn(ERROR_KINDS, code);
}

/** The body of every failure that Millrace itself answers. */
export interface ErrorBody {
  readonly error: { readonly code: string; readonly message: string; readonly retryable: boolean };
  /** With `gap`. */
  readonly gaps?: readonly Gap[];
  /** When a produce request failed on some partitions, or on all. */
  readonly results?: readonly ProduceResult[];
  /** When a group's commit was stored for some partitions, or for none. */
  readonly notCommitted?: readonly (TopicPartition & { readonly reason: string })[];
}

export function failure(
  code: ErrorCode,
  message: string,
  details?: Record<string, unknown>,
): MillraceError {
  return new MillraceError(code, message, { retryable: ERROR_KINDS[code].retryable, details });
}
