import type { SeededRandom } from "../sim/runtime/random.ts";
import { Judge } from "./api-judge.ts";
import { type Request, requestFor } from "./api-requests.ts";
import { Examples } from "./examples.ts";
import { forge } from "./forgery.ts";

/** It sends the admin key, unless the request has another, and fails if the server hangs. */
export type Send = (request: Request) => Promise<{ status: number; headers; text: string }>;

const TOPICS = ["orders", "orders", "orders", "payments", "spare"];
const GROUPS = ["billing", "billing", "audit"];
/** Those that move state along are called more often, and those that destroy it less. */
const WEIGHTS = {
  ...{ poll: 20, produce: 12, commit: 9, transact: 9, createTopic: 6, read: 6, seek: 6 },
  ...{ createSubscription: 6, receive: 9, settle: 6, deleteSubscription: 1 },
  ...{ deleteTopic: 1, deleteGroup: 1, drain: 1, recover: 1, openApi: 1 },
};
const USUAL_WEIGHT = 3;
/** These make what the others work on. */
const MAKERS = ["createTopic", "createKey", "poll", "createSubscription"];

/** Calls every operation in the OpenAPI document, with what earlier answers have given out. */
export class ApiDriver {
  /** The operations that have yet to succeed. */
  readonly unproven: Set<string>;
  private readonly operations;
  private readonly examples: Examples;
  private readonly judge: Judge;
  /** Cursors and sessions, by the topic or group that gave them. */
  private readonly given = new Map<string, string>();
  private readonly keys = [];
  private readonly receipts = ["a-1-1-1"];
  private subject = { topic: "", group: "", isMemberCall: false };

  private constructor(
    private readonly send: Send,
    private readonly random: SeededRandom,
    document,
    /** The one broker that may be drained. */
    private readonly spareBroker: string,
  ) {
    this.examples = new Examples(document, random, (field) => this.hint(field));
    this.judge = new Judge(document);
    this.operations = Object.entries(document.paths).flatMap(([path, methods]) =>
      Object.entries(methods).flatMap(([method, operation]) => {
        const weight = WEIGHTS[operation.operationId] ?? USUAL_WEIGHT;
        return Array(weight).fill({ ...operation, path, method: method.toUpperCase() });
      }),
    );
    this.unproven = new Set(this.operations.map(({ operationId }) => operationId));
    // An election needs an offline partition, and a role's sign-in needs STS.
    for (const id of ["elect", "describeSigning", "createToken"]) this.unproven.delete(id);
  }

  /** For a cluster of four brokers that requires keys. */
  static async start(send: Send, random: SeededRandom): Promise<ApiDriver> {
    const call = async (method, target, json?) => {
      const body = json && Buffer.from(JSON.stringify(json));
      return JSON.parse((await send({ method, target, headers: {}, body })).text);
    };
    await call("POST", "/v1/topics", { name: "orders" });
    const { brokers } = await call("GET", "/v1/cluster");
    return new ApiDriver(send, random, await call("GET", "/v1/openapi.json"), brokers[0].id);
  }

  /** Then it keeps to the operations that have yet to succeed, for as long again at most. */
  async run(count: number): Promise<void> {
    for (let left = count; left > 0; left--) await this.call(this.random.pick(this.operations));
    const isWanted = ({ operationId: id }) => this.unproven.has(id) || MAKERS.includes(id);
    for (let left = count; left > 0 && this.unproven.size > 0; left--) {
      await this.call(this.random.pick([...new Set(this.operations)].filter(isWanted)));
    }
  }

  private async call(operation): Promise<void> {
    const { random, keys } = this;
    const isMemberCall = /groups|transactions/.test(operation.path) && !/seek/.test(operation.path);
    this.subject = { topic: random.pick(TOPICS), group: random.pick(GROUPS), isMemberCall };
    const request = requestFor(random, this.examples, operation);
    if (!request) return;
    if (keys.length > 0 && random.chance(0.05)) {
      request.headers.authorization = `Bearer ${random.pick(keys).key}`;
    }
    try {
      const answer = await this.send(request);
      this.judge.check(operation, request, answer);
      if (answer.status < 300) this.learn(operation, request, answer);
    } catch (error) {
      const { method, target, headers, plain = [] } = request;
      const sent = `${method} ${target} ${JSON.stringify(headers)} ${Buffer.from(plain)}`;
      throw new Error(`${sent}\n${error.message}`, { cause: error });
    }
  }

  private hint(field: string) {
    const { random, subject } = this;
    if (random.chance(0.03) && field !== "partitions") return undefined;
    if (field === "cursor" || field === "session") {
      const kind = subject.isMemberCall ? "group" : "topic";
      const text = this.given.get(`${field} ${kind} ${subject[kind]}`);
      return text && random.chance(0.3) ? forge(random, kind, subject[kind], text) : text;
    }
    return {
      topic: subject.topic,
      name: subject.topic,
      topics: random.pick(TOPICS),
      group: subject.group,
      groups: subject.group,
      subscription: subject.topic,
      deadLetter: "dead",
      ack: random.pick(this.receipts),
      receipt: random.pick(this.receipts),
      delayMs: random.pick([0, 1000]),
      broker: this.spareBroker,
      id: random.pick(this.keys)?.id,
      partitions: random.pick([1, 3, 6, 12]),
      partition: random.integer(0, 3),
      offset: random.integer(0, 3),
      replicas: random.integer(2, 3),
      minInSync: random.integer(1, 2),
      waitMs: random.pick([0, 5]),
    }[field];
  }

  private learn({ operationId, path }, { target }: Request, { headers, text }): void {
    this.unproven.delete(operationId);
    if (headers["content-type"] !== "application/json") return;
    const body = JSON.parse(text);
    if (operationId === "createKey") this.keys.push(body);
    if (operationId === "receive")
      this.receipts.push(...body.records.map(({ receipt }) => receipt));
    const subject = `${path.includes("groups") ? "group" : "topic"} ${target.split("/")[3]}`;
    for (const field of ["cursor", "session"]) {
      if (body[field]) this.given.set(`${field} ${subject}`, body[field]);
    }
  }
}
