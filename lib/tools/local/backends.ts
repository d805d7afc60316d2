// Which table and bucket a local cluster uses, and the environment that leads its processes there.
import { join } from "node:path";
import { MillraceError } from "#core/runtime/errors.ts";
import type { ClusterFile } from "./cluster-file.ts";

const DEFAULT_NAME = "millrace";

export interface BackendOptions {
  /** An S3 bucket in place of a directory. @default "millrace" if there is an endpoint */
  readonly s3Bucket?: string;
  /** @default AWS */
  readonly s3Endpoint?: string;
  /** A DynamoDB table in place of a local one. @default "millrace" if there is an endpoint */
  readonly dynamodbTable?: string;
  /** @default AWS */
  readonly dynamodbEndpoint?: string;
}

export interface Backends {
  /** Exactly one of these two is `null`. */
  readonly bucketDir: string | null;
  readonly s3Bucket: string | null;
  /** `null` if the cluster runs a table of its own. */
  readonly dynamodbTable: string | null;
  /** For every process, but for the address of the cluster's own table. */
  readonly environment: NodeJS.ProcessEnv;
}

export function chooseBackends(
  options: BackendOptions,
  dataDir: string,
  inherited: NodeJS.ProcessEnv,
): Backends {
  const s3Endpoint = checkedUrl("S3", options.s3Endpoint);
  const dynamodbEndpoint = checkedUrl("DynamoDB", options.dynamodbEndpoint);
  const s3Bucket = nameOf("S3 bucket", options.s3Bucket, s3Endpoint);
  const dynamodbTable = nameOf("DynamoDB table", options.dynamodbTable, dynamodbEndpoint);
  const bucketDir = s3Bucket === null ? join(dataDir, "bucket") : null;

  // A user's own AWS settings reach the cluster only if it was asked to use such a service.
  const withheld = s3Bucket === null && dynamodbTable === null ? /^(AWS|MILLRACE)_/ : /^MILLRACE_/;
  const passed = Object.entries(inherited).filter(([name]) => !withheld.test(name));
  const environment = {
    AWS_EC2_METADATA_DISABLED: "true",
    AWS_SDK_JS_NODE_VERSION_SUPPORT_WARNING_DISABLED: "true",
    // The SDK demands a region even of a stand-in, which has none.
    ...((s3Endpoint ?? dynamodbEndpoint) && !inherited.AWS_PROFILE && { AWS_REGION: "us-east-1" }),
    ...Object.fromEntries(passed),
    ...(dynamodbEndpoint && { AWS_ENDPOINT_URL_DYNAMODB: dynamodbEndpoint }),
    MILLRACE_TABLE: dynamodbTable ?? DEFAULT_NAME,
    MILLRACE_BUCKET: s3Bucket ?? undefined,
    MILLRACE_BUCKET_ENDPOINT: s3Endpoint,
    MILLRACE_BUCKET_DIR: bucketDir ?? undefined,
  };
  return { bucketDir, s3Bucket, dynamodbTable, environment };
}

/** Brokers' disks make sense only beside the table and the bucket that they were written with. */
export function checkSameBackends(backends: Backends, previous: ClusterFile): void {
  const pairs = [
    ["S3 bucket", previous.s3Bucket, backends.s3Bucket],
    ["DynamoDB table", previous.dynamodbTable, backends.dynamodbTable],
  ] as const;
  for (const [what, before, now] of pairs) {
    if (before === now) continue;
    const describe = (name: string | null) =>
      name === null ? `no ${what}` : `the ${what} ${name}`;
    throw new MillraceError(
      "invalid_option",
      `This data directory was used with ${describe(before)}, and now has ${describe(now)}. Start it as before, or choose another directory.`,
    );
  }
}

function nameOf(what: string, name: string | undefined, endpoint: string | undefined) {
  if (name === undefined) return endpoint === undefined ? null : DEFAULT_NAME;
  if (/^[\w.-]{3,255}$/.test(name)) return name;
  throw new MillraceError(
    "invalid_option",
    `${JSON.stringify(name)} cannot name the ${what}. Give at least three letters, digits, dots or dashes.`,
  );
}

export function checkedUrl(service: string, url: string | undefined): string | undefined {
  if (url === undefined || (/^https?:\/\//.test(url) && URL.canParse(url))) return url;
  throw new MillraceError(
    "invalid_option",
    `The ${service} endpoint must be a URL such as http://127.0.0.1:9000, not ${JSON.stringify(url)}.`,
  );
}
