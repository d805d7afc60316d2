// Stands in for an AWS account, on loopback. Each role has a front of its own, which records its calls.
import { once } from "node:events";
import http from "node:http";
import { buffer } from "node:stream/consumers";
import { CreateBucketCommand } from "@aws-sdk/client-s3";
import { createS3Client } from "#adapters/s3-bucket.ts";
import { startTableServer } from "#tools/local/table-server.ts";
import { CREDENTIALS, startMinio } from "../minio/minio.ts";
import { nameOf, REGION, type Template } from "./template.ts";

export interface Use {
  readonly action: string;
  readonly resource: string;
  /** The partition key of a write to the table. */
  readonly leadingKey?: string;
}

export async function serve(cleanup: Cleanup, answer: (request, body: Buffer, response) => void) {
  const server = http.createServer((request, response) => {
    buffer(request).then(
      (body) => answer(request, body, response),
      () => response.destroy(),
    );
  });
  server.keepAliveTimeout = 0;
  await once(server.listen(0, "127.0.0.1"), "listening");
  cleanup.push(() => server.close().closeAllConnections());
  return `http://127.0.0.1:${server.address().port}`;
}

/** Run in reverse. */
export type Cleanup = (() => unknown)[];

export class Account {
  readonly uses = new Map<string, Use[]>();
  readonly secrets = new Map<string, string>();
  /** By role: how far ahead the table's clock is in the answers that it gets. */
  readonly tableAheadMs = new Map<string, number>();
  /** Answers Lambda's two calls, given the role that makes them. */
  answerLambda: (roleId: string, request, body: Buffer, response) => void;
  private tableUrl: string;
  private bucketUrl: string;

  constructor(private readonly cleanup: Cleanup) {}

  async start(template: Template): Promise<void> {
    const [tableName, bucketName] = ["Table", "Bucket"].map((type) =>
      nameOf(template.ids(type)[0]),
    );
    const table = await startTableServer({ address: "127.0.0.1:0", tableName });
    this.cleanup.push(table.close);
    const minio = await startMinio();
    this.cleanup.push(minio.stop);
    [this.tableUrl, this.bucketUrl] = [table.url, minio.endpoint];
    const options = { bucketName, endpoint: minio.endpoint, credentials: CREDENTIALS };
    const client = createS3Client({ ...options, region: "us-east-1" });
    await client.send(new CreateBucketCommand({ Bucket: bucketName }));
    client.destroy();
  }

  /** All that a process is given beside its template's environment: credentials and an endpoint. */
  async redirection(roleId: string) {
    const uses = this.uses.get(roleId) ?? [];
    this.uses.set(roleId, uses);
    const url = await serve(this.cleanup, (request, body, response) => {
      const [service, operation] = request.headers["x-amz-target"]?.split(".") ?? [];
      if (service === "secretsmanager") {
        // Each secret's own policy lets in the role that fills it.
        const { SecretId: resource } = JSON.parse(String(body));
        if (!roleId.includes("Resources"))
          uses.push({ action: `${service}:${operation}`, resource });
        return this.answerSecrets(operation, body, response);
      }
      if (request.url.startsWith("/2015-03-31/"))
        return this.answerLambda(roleId, request, body, response);
      if (service === "AmazonSSM") {
        const resource = `arn:aws:ssm:${REGION}::parameter${JSON.parse(String(body)).Name}`;
        uses.push({ action: "ssm:GetParameter", resource });
        return void response.end(JSON.stringify({ Parameter: { Value: "ami-1" } }));
      }
      uses.push(...(service ? [tableUse(operation, body)] : bucketUses(request, body)));
      const aheadMs = service && this.tableAheadMs.get(roleId);
      const overrides = aheadMs ? { date: new Date(Date.now() + aheadMs).toUTCString() } : {};
      forward(service ? this.tableUrl : this.bucketUrl, request, body, response, overrides);
    });
    return {
      AWS_ENDPOINT_URL: url,
      AWS_ACCESS_KEY_ID: CREDENTIALS.accessKeyId,
      AWS_SECRET_ACCESS_KEY: CREDENTIALS.secretAccessKey,
      AWS_EC2_METADATA_DISABLED: "true",
    };
  }

  private answerSecrets(operation: string, body: Buffer, response): void {
    const { SecretId, SecretString } = JSON.parse(String(body));
    const found = this.secrets.get(SecretId);
    const answer = (status, json) => response.writeHead(status).end(JSON.stringify(json));
    if (operation === "GetSecretValue") {
      if (found) answer(200, { SecretString: found });
      else answer(400, { __type: "ResourceNotFoundException" });
    } else if (found) answer(400, { __type: "ResourceExistsException" });
    else {
      this.secrets.set(SecretId, SecretString);
      answer(200, {});
    }
  }
}

/** What Lambda itself sets. */
export const LAMBDA_ENVIRONMENT = { AWS_REGION: REGION };

function forward(
  url: string,
  { method, url: path, headers },
  body: Buffer,
  response,
  overrides,
): void {
  // The bytes were signed as they came, so only their framing may change.
  const framed = { ...headers, "transfer-encoding": undefined, "content-length": body.length };
  const kept = Object.entries(framed).filter(([, value]) => value !== undefined);
  http
    .request(url, { method, path, headers: Object.fromEntries(kept), agent: false }, (answer) => {
      answer.pipe(response.writeHead(answer.statusCode, { ...answer.headers, ...overrides }));
    })
    .on("error", () => response.destroy())
    .end(body);
}

function tableUse(operation: string, body: Buffer): Use {
  const { TableName, Item, Key } = JSON.parse(String(body));
  const leadingKey = (Item ?? Key)?.pk.S;
  return { action: `dynamodb:${operation}`, resource: `Arn:${TableName}`, leadingKey };
}

function bucketUses({ method, url }, body: Buffer): Use[] {
  const { pathname, searchParams } = new URL(url, "http://localhost");
  const resource = `Arn:${decodeURIComponent(pathname).replace(/^\/|\/$/g, "")}`;
  if (searchParams.has("list-type")) return [{ action: "s3:ListBucket", resource }];
  if (searchParams.has("delete")) {
    return Array.from(String(body).matchAll(/<Key>(.+?)</g), ([, key]) => {
      return { action: "s3:DeleteObject", resource: `${resource}/${key}` };
    });
  }
  return [{ action: { GET: "s3:GetObject", PUT: "s3:PutObject" }[method] ?? method, resource }];
}

export function allows(statement, { action, resource, leadingKey = "" }: Use): boolean {
  const matches = (patterns, text: string) =>
    [patterns]
      .flat()
      .some((pattern) => new RegExp(`^${pattern.replaceAll("*", ".*")}$`).test(text));
  const keys = statement.Condition?.["ForAllValues:StringLike"]["dynamodb:LeadingKeys"] ?? "*";
  return (
    statement.Effect === "Allow" &&
    matches(statement.Action, action) &&
    matches(statement.Resource, resource) &&
    matches(keys, leadingKey)
  );
}
