// Does with a synthesized template what CloudFormation would, out of processes on this machine.
import { spawn } from "node:child_process";
import { randomInt } from "node:crypto";
import { once } from "node:events";
import net from "node:net";
import { join } from "node:path";
import { pipeline } from "node:stream";
import { type LocalGateway, startGateway } from "#tools/local/gateway.ts";
import { ROOT, Run } from "../processes/processes.ts";
import { Account, allows, type Cleanup, LAMBDA_ENVIRONMENT, serve } from "./account.ts";
import { Instance, type InstanceOptions, node24 } from "./instance.ts";
import { Sts } from "./sts.ts";
import { functionArnOf, nameOf, STACK_ID, type Template } from "./template.ts";

export class Deployment {
  readonly cleanup: Cleanup = [];
  readonly account = new Account(this.cleanup);
  /** Every process's output, and every answer to CloudFormation. */
  readonly outputs: { stdout: string; stderr: string }[] = [];
  /** The stacks whose functions exist, and whose policies hold. */
  readonly stacks: Template[];
  gateway: LocalGateway;
  sts: Sts;
  private readonly redirections = {};
  private readonly hosts = new Map<Instance, string>();
  /** Brokers take the template's own ports, each on a loopback address of its own. */
  private readonly subnet = `127.${randomInt(1, 255)}.${randomInt(255)}`;
  private launchCount = 0;
  private resources: ReturnType<Deployment["lambda"]> | undefined;
  /** Whose Lambdas and listener serve now. */
  private live: Template;

  /** With `earlier`, it starts as that stack, and `template` is the one to upgrade to. */
  constructor(
    readonly template: Template,
    earlier = template,
  ) {
    this.live = earlier;
    this.stacks = [template];
  }

  /** Makes all that comes before the brokers. */
  async start(): Promise<void> {
    const { template, account, cleanup } = this;
    await account.start(template);
    account.answerLambda = this.answerLambda;
    this.sts = await Sts.start(cleanup);
    for (const role of template.ids("IAM::Role")) {
      this.redirections[role] = await account.redirection(role);
    }
    template.attributes.DNSName = `${this.subnet}.254`;
    for (const port of [7070, 9092]) await this.passThrough(port);
    for (const type of ["MillraceAuthority", "MillraceImage"]) {
      const { Data } = await this.customResource(
        "Create",
        template.properties(template.ids(type)[0]),
      );
      Object.assign(template.attributes, Data);
    }
    const log = (message, fields) => this.outputs.push({ stdout: message, stderr: fields.error });
    this.gateway = await startGateway({
      address: "127.0.0.1:0",
      logger: { info: log, warn: log, error: log },
      ca: template.attributes.Certificate,
      createIngest: () => this.instanceOf("Ingest"),
      createConsole: () => this.instanceOf("Console"),
    });
    cleanup.push(() => this.gateway.close());
  }

  /** What an upgrade does after its last broker: the listener turns to TLS, and the Lambdas are updated. */
  finishUpgrade(): void {
    this.live = this.template;
    this.register();
  }

  /** Launches an instance in a group. Its boot ends with its signal. */
  async launch(groupId: string, options: InstanceOptions = {}, template = this.template) {
    const [, templateId] = /"LaunchTemplateId":\{"Ref":"(\w+)"/.exec(
      JSON.stringify(template.resources[groupId]),
    );
    const userData = template.properties(templateId).LaunchTemplateData.UserData;
    const setting = (name) =>
      new RegExp(`^export MILLRACE_${name}='(.*)'`, "m").exec(userData)?.[1];
    const environment = {
      ...this.redirections[template.ids("IAM::Role", "BrokersRole")[0]],
      ADDRESS: `${this.subnet}.${++this.launchCount}`,
      BUNDLE_URL: setting("BUNDLE"),
      BUNDLE_PATH: template.assetAt(setting("BUNDLE")),
      MILLRACE_STS_URL: this.sts.url,
      MILLRACE_AUDIENCES: `${setting("AUDIENCES")},${new URL(this.gateway.url).host}`,
    };
    const instance = new Instance({ environment, ...options });
    this.cleanup.push(() => instance.destroy());
    const boot = await instance.boot(userData);
    this.outputs.push(boot, ...instance.units.values());
    this.hosts.set(instance, environment.ADDRESS);
    this.register();
    return { instance, boot, address: `${environment.ADDRESS}:${setting("HTTP_PORT")}` };
  }

  async terminate(instance: Instance): Promise<void> {
    this.hosts.delete(instance);
    this.register();
    await instance.destroy();
  }

  /** A cold start of the function whose logical id has this part. */
  lambda(part: string, template = this.template) {
    const [id] = template.ids("Lambda::Function", part);
    const { Code, Handler, Environment, Timeout = 3 } = template.properties(id);
    const [role] = template.resources[id].Properties.Role["Fn::GetAtt"];
    const child = spawn(node24(), [join(ROOT, "test/infra/lambda-host.js"), Handler], {
      cwd: template.assetAt(Code.S3Key),
      env: { ...Environment?.Variables, ...LAMBDA_ENVIRONMENT, ...this.redirections[role] },
      stdio: ["ignore", "pipe", "pipe", "ipc"],
    });
    const run = new Run(child);
    this.outputs.push(run);
    this.cleanup.push(() => child.kill("SIGKILL"));
    const died = run.ended.then(() => [{ error: `${part} died: ${run.stderr}` }]);
    return async (event, { aheadMs = 0 } = {}) => {
      // A Lambda whose clock alone is ahead goes by the table's.
      this.account.tableAheadMs.set(role, aheadMs);
      child.send({ event, timeoutMs: Timeout * 1000, aheadMs });
      const [{ result, error }] = await Promise.race([once(child, "message"), died]);
      if (error) throw new Error(error);
      return result;
    };
  }

  /** Sends a custom resource's event, and gives the answer that reached its URL. */
  async customResource(
    RequestType: string,
    ResourceProperties,
    more = {},
    template = this.template,
  ) {
    const answers = [];
    // The first attempt is refused, as S3 may.
    const ResponseURL = await serve(this.cleanup, (request, body, response) => {
      answers.push({ ...JSON.parse(body), contentType: request.headers["content-type"] });
      this.outputs.push({ stdout: String(body), stderr: "" });
      response.writeHead(answers.length > 1 ? 200 : 503).end();
    });
    const ids = { StackId: STACK_ID, RequestId: "request", LogicalResourceId: "Resource" };
    const invoke =
      template === this.template
        ? (this.resources ??= this.lambda("Resources"))
        : this.lambda("Resources", template);
    await invoke({ ...ids, RequestType, ResourceProperties, ResponseURL, ...more });
    return answers[1];
  }

  async stop(): Promise<void> {
    for (const step of this.cleanup.reverse()) await step();
  }

  /** An update of the function ends its instances. */
  private instanceOf(part: string) {
    const instances = new Map();
    return (event) => {
      if (!instances.has(this.live)) instances.set(this.live, this.lambda(part, this.live));
      return instances.get(this.live)(event);
    };
  }

  /** Runs a function of one of the stacks, if a policy in that stack lets the role call it. */
  private readonly answerLambda = (roleId: string, request, body: Buffer, response): void => {
    const [, name, call] = /([\w-]+)\/(\w+)$/.exec(request.url.replaceAll("%3A", ":"));
    const action =
      call === "invocations" ? "lambda:InvokeFunction" : "lambda:GetFunctionConfiguration";
    const use = { action, resource: functionArnOf(name) };
    const stack = this.stacks.find((one) =>
      one.statementsOf(roleId).some((statement) => allows(statement, use)),
    );
    if (!stack)
      return void response
        .writeHead(403, { "x-amzn-errortype": "AccessDeniedException" })
        .end("{}");
    const id = stack.ids("Lambda::Function").find((one) => nameOf(one) === name);
    if (call !== "invocations")
      return void response.end(JSON.stringify({ Timeout: stack.properties(id).Timeout ?? 3 }));
    void this.lambda(
      id,
      stack,
    )(JSON.parse(String(body))).then((result) => response.end(JSON.stringify(result)));
  };

  /** Stands in for a listener of the network load balancer. */
  private async passThrough(port: number): Promise<void> {
    const server = net.createServer((client) => {
      const [host = `${this.subnet}.253`] = this.hosts.values();
      pipeline(client, net.connect(port, host), client, () => undefined);
    });
    await once(server.listen(port, this.template.attributes.DNSName), "listening");
    this.cleanup.push(() => void server.close());
  }

  private register(): void {
    const scheme = this.live === this.template ? "https" : "http";
    const brokerUrls = Array.from(this.hosts.values(), (host) => `${scheme}://${host}:7070`);
    this.gateway.setTargets({ open: true, brokerUrls });
  }
}
