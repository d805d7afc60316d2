import { execFileSync } from "node:child_process";
import fs from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { App, CfnParameter, Duration, RemovalPolicy, Size, Stack, Validations } from "aws-cdk-lib";
import { Template } from "aws-cdk-lib/assertions";
import { Certificate } from "aws-cdk-lib/aws-certificatemanager";
import { AttributeType, Table } from "aws-cdk-lib/aws-dynamodb";
import { InstanceType, SecurityGroup, SubnetType, Vpc } from "aws-cdk-lib/aws-ec2";
import { AccountRootPrincipal, Role } from "aws-cdk-lib/aws-iam";
import { Key } from "aws-cdk-lib/aws-kms";
import { Code, Function as Lambda, Runtime } from "aws-cdk-lib/aws-lambda";
import { HostedZone } from "aws-cdk-lib/aws-route53";
import { Bucket } from "aws-cdk-lib/aws-s3";
import { Topic } from "aws-cdk-lib/aws-sns";
import { AwsSolutionsChecks } from "cdk-nag";
import { Millrace } from "../../infra/index.ts";
import { NEWEST_FORMAT_LEVEL } from "#cluster/metadata/format-level.ts";
import { CONSOLE_ROUTES, ROUTES } from "#core/protocol/routes.ts";
import { build, ROOT } from "../processes/processes.ts";

const ENV = { account: "123456789012", region: "us-east-2" };
const { context } = JSON.parse(fs.readFileSync(join(ROOT, "cdk.json"), "utf8"));
const outdir = fs.mkdtempSync(join(tmpdir(), "millrace-cdk-"));
const newApp = () =>
  new App({
    outdir,
    context: {
      ...context,
      "aws:cdk:disable-asset-staging": true,
      "@aws-cdk/core:defaultCrossStackReferences": "strong",
    },
  });

const certificateIn = (stack, region = ENV.region) =>
  Certificate.fromCertificateArn(
    stack,
    "Cert",
    `arn:aws:acm:${region}:${ENV.account}:certificate/1`,
  );
const zoneIn = (stack) =>
  HostedZone.fromHostedZoneAttributes(stack, "Zone", {
    hostedZoneId: "Z1",
    zoneName: "example.com",
  });
const vpcIn = (stack, zones = ["a", "b", "c"]) =>
  Vpc.fromVpcAttributes(stack, "Vpc", {
    vpcId: "vpc-0123456789abcdef0",
    vpcCidrBlock: "10.1.0.0/16",
    availabilityZones: zones.map((zone) => `us-east-2${zone}`),
    privateSubnetIds: zones.map((zone) => `subnet-0123456789abcdef${zone}`),
    privateSubnetRouteTableIds: zones.map((zone) => `rtb-0123456789abcdef${zone}`),
    publicSubnetIds: zones.map((zone) => `subnet-1123456789abcdef${zone}`),
    publicSubnetRouteTableIds: zones.map((zone) => `rtb-1123456789abcdef${zone}`),
  });

/** One app holds a stack with no option, two with all of them, a client, and a parked one. */
function synthesize() {
  const app = newApp();
  const parts = new Millrace(new Stack(app, "Millrace"), "Queue").node.findAll();
  acknowledgements = parts.flatMap(({ node }) => [
    ...new Set(JSON.stringify(node.metadata.map(({ data }) => data)).match(/AwsSolutions-\w+/g)),
  ]);

  const open = new Stack(app, "Open", { env: ENV });
  const queue = new Millrace(open, "Queue", {
    vpc: vpcIn(open),
    brokersPerZone: 2,
    domain: {
      name: "queue.example.com",
      certificate: certificateIn(open),
      hostedZone: zoneIn(open),
    },
    encryptionKey: new Key(open, "Key", { enableKeyRotation: true }),
    alarmTopic: Topic.fromTopicArn(open, "Pager", `arn:aws:sns:us-east-2:${ENV.account}:pager`),
    adminKeyVersion: 2,
  });
  const client = new Stack(app, "Client", { env: ENV });
  const code = Code.fromInline("exports.handler = () => {}");
  const worker = new Lambda(client, "Worker", {
    code,
    handler: "index.handler",
    runtime: Runtime.NODEJS_24_X,
  });
  for (const id of ["AwsSolutions-IAM4", "AwsSolutions-L1"]) {
    Validations.of(worker).acknowledge({ id, reason: "It stands for a user's function." });
  }
  const orders = queue.addTopic("orders", { partitions: 12, retentionMs: null });
  const scratch = queue.addTopic("scratch", { removalPolicy: RemovalPolicy.DESTROY });
  worker.addEnvironment("SECRET", orders.grantConsume(worker, { group: "billing" }).secretArn);
  worker.addEnvironment("TOPIC", orders.topicName);
  scratch.grantProduce(worker);
  orders.addSubscription("emails", { deadLetter: scratch }).grantConsume(worker);
  orders.addSubscription("billing", { push: { lambda: worker, concurrency: 20 } });
  queue.allowFrom(
    new SecurityGroup(client, "Clients", { vpc: vpcIn(client), allowAllOutbound: false }),
  );

  const closed = new Stack(app, "Closed");
  new Millrace(closed, "Queue", {
    access: "private",
    instanceType: new InstanceType("i4i.large"),
    availabilityZones: ["us-east-2a", "us-east-2b", "us-east-2c"],
    domain: { name: "queue.example.com", certificate: certificateIn(closed) },
    removalPolicy: RemovalPolicy.DESTROY,
  });

  const parked = new Stack(app, "Parked", { env: ENV });
  new Millrace(parked, "Queue", {
    brokersPerZone: 0,
    table: Table.fromTableName(parked, "Table", "kept-table"),
    bucket: Bucket.fromBucketName(parked, "Bucket", "kept-bucket"),
    encryptionKey: Key.fromKeyArn(parked, "Key", `arn:aws:kms:us-east-2:${ENV.account}:key/kept`),
  })
    .addTopic("orders")
    .grantProduce(Role.fromRoleName(parked, "Task", "task"), { quota: { requestsPerSecond: 5 } });

  Validations.of(app).addPlugins(new AwsSolutionsChecks(app));
  return Object.fromEntries(app.synth().stacks.map(({ id, template }) => [id, template]));
}

let templates;
let acknowledgements;
const all = (stack: string, type: string) =>
  Object.entries<ReturnType<typeof JSON.parse>>(templates[stack].Resources)
    .filter(([, { Type }]) => Type.endsWith(`::${type}`))
    .map(([id, resource]) => ({ id, ...resource, ...resource.Properties }));

beforeAll(() => {
  build();
  execFileSync(process.execPath, [join(ROOT, "infra/package.js")]);
  templates = synthesize();
}, 300_000);

afterAll(() => fs.rmSync(outdir, { recursive: true }));

test("CDK's validator and cdk-nag find nothing, not even a warning", () => {
  const report = JSON.parse(fs.readFileSync(join(outdir, "validation-report.json"), "utf8"));
  expect(report.pluginReports.flatMap(({ violations }) => violations)).toEqual([]);
});

test("whatever holds data keeps its logical id, and the table and the bucket outlive the stack", () => {
  const holders = ["Table", "Bucket", "AutoScalingGroup", "Secret", "VPC", "Subnet"];
  // A change here replaces the resource in every deployment, and loses what it holds.
  expect(holders.flatMap((type) => all("Millrace", type).map(({ id }) => id))).toEqual([
    ...["QueueStorageTableD3336BCA", "QueueStorageBucketDBEA0D17"],
    ...[
      "QueueBrokersA1Group7B753BF5",
      "QueueBrokersB1GroupA13A73F2",
      "QueueBrokersC1GroupB9456448",
    ],
    ...["QueueAuthoritySecretBAD088F2", "QueueAdminKeyV1SecretA5D8AEF6", "QueueNetworkVpcE4BEA6BF"],
    ...[
      "QueueNetworkVpcBrokersSubnet1SubnetDD195486",
      "QueueNetworkVpcBrokersSubnet2Subnet4CAC9EAA",
    ],
    ...["QueueNetworkVpcBrokersSubnet3Subnet0CB8342F", "QueueNetworkVpcInnerSubnet1SubnetDFC56427"],
    ...["QueueNetworkVpcInnerSubnet2Subnet4847512C", "QueueNetworkVpcInnerSubnet3SubnetE82FF065"],
  ]);
  expect(all("Open", "MillraceTopic")[0].id).toBe("QueueTopicorders75AD04A5");
  expect([...all("Millrace", "Table"), ...all("Millrace", "Bucket")]).toMatchObject([
    { DeletionPolicy: "Retain", UpdateReplacePolicy: "Retain", DeletionProtectionEnabled: true },
    { DeletionPolicy: "RetainExceptOnCreate", UpdateReplacePolicy: "Retain" },
  ]);
});

test("a first deploy that fails keeps its logs, under names that the next does not want", () => {
  const groups = all("Millrace", "LogGroup");
  expect(new Set(groups.map(({ DeletionPolicy }) => DeletionPolicy))).toEqual(new Set(["Retain"]));
  const names = groups.flatMap(({ LogGroupName }) =>
    LogGroupName ? JSON.stringify(LogGroupName) : [],
  );
  expect(names).toEqual(Array(2).fill(expect.stringMatching(/"\/aws\/vendedlogs\/.*AWS::StackId/)));
});

test("under DESTROY the bucket is emptied only once its writers are gone", () => {
  const [emptier] = all("Closed", "S3AutoDeleteObjects");
  const maintenance = all("Closed", "Function").find(({ id }) => id.includes("Maintenance"));
  for (const writer of [maintenance, ...all("Closed", "AutoScalingGroup")]) {
    expect(writer.DependsOn).toContain(emptier.id);
  }
  expect(all("Closed", "Table")).toMatchObject([
    { DeletionPolicy: "Delete", DeletionProtectionEnabled: false },
  ]);
});

test("the load balancer turns to TLS after the last broker, and API Gateway does with a domain", () => {
  const { id } = all("Millrace", "TargetGroup").find(({ Protocol }) => Protocol === "HTTPS");
  const listener = all("Millrace", "Listener").find(({ Port }) => Port === 80);
  expect(listener.DefaultActions[0].TargetGroupArn).toEqual({ Ref: id });
  for (const group of all("Millrace", "AutoScalingGroup")) {
    expect(listener.DependsOn).toContain(group.id);
    expect(group.TargetGroupARNs).toHaveLength(4);
  }
  expect(all("Open", "Integration")).toContainEqual(
    expect.objectContaining({ TlsConfig: { ServerNameToVerify: "queue.example.com" } }),
  );
});

test("a client reaches the plain listener only by choice, and the public API is throttled", () => {
  const ports = all("Client", "SecurityGroupEgress").map(({ ToPort }) => ToPort);
  expect(ports.sort()).toEqual([443, 7070, 7070, 9092, 9092]);
  expect(all("Millrace", "Stage")[0].DefaultRouteSettings).toMatchObject({
    ThrottlingRateLimit: 1000,
  });
});

test("it departs from cdk-nag's rules in fewer than the 17 places of the first release", () => {
  expect(acknowledgements.length).toBeGreaterThan(10);
  expect(acknowledgements.length).toBeLessThan(17);
});

test("brokers are replaced one at a time, each beside its predecessor", () => {
  const groups = all("Open", "AutoScalingGroup");
  expect(groups).toHaveLength(6);
  for (const [index, group] of groups.entries()) {
    expect(group.DependsOn).toContain((groups[index - 1] ?? all("Open", "MillraceLayout")[0]).id);
    expect(group).toMatchObject({ HealthCheckType: "EC2", DesiredCapacity: "1", MaxSize: "2" });
    expect(group.UpdatePolicy).toEqual({
      AutoScalingRollingUpdate: expect.objectContaining({
        MinInstancesInService: 1,
        WaitOnResourceSignals: true,
      }),
    });
  }
  const ids = expect.arrayContaining(groups.map(({ id }) => id));
  const writers = ["MillraceTopic", "MillraceKey"].flatMap((type) => all("Open", type));
  const lambdas = all("Open", "Function").filter(({ id }) => !/Resources|Probe/.test(id));
  for (const resource of [...writers, ...lambdas]) expect(resource.DependsOn).toEqual(ids);
});

test("an instance that has not said that it is empty is retained", () => {
  for (const { InstanceLifecyclePolicy } of all("Open", "AutoScalingGroup")) {
    expect(InstanceLifecyclePolicy.RetentionTriggers.TerminateHookAbandon).toBe("retain");
  }
  const results = all("Open", "LifecycleHook").map(({ DefaultResult }) => DefaultResult);
  expect(results).toEqual(Array(6).fill("ABANDON"));
});

test("a destroy releases the topics, and then stops the cluster before it deletes any more", () => {
  const [stop] = all("Open", "MillraceStop");
  const types = ["AutoScalingGroup", "LifecycleHook", "MillraceKey", "Stage", "Route", "Policy"];
  const ids = types.flatMap((type) => all("Open", type).map(({ id }) => id));
  expect(stop).toMatchObject({ OnRemoval: "stop", DependsOn: expect.arrayContaining(ids) });
  expect(all("Open", "MillraceTopic")[0].DependsOn).toContain(stop.id);
  // One has no brokers, and the other's bucket is deleted with it.
  for (const stack of ["Parked", "Closed"]) {
    expect(all(stack, "MillraceStop")).toMatchObject([{ OnRemoval: "skip" }]);
  }
});

test("the layout, which every release has under this id, carries the format level", () => {
  expect(all("Millrace", "MillraceLayout")).toMatchObject([
    { id: "QueueBrokersLayout27A07ED2", FormatLevel: String(NEWEST_FORMAT_LEVEL) },
  ]);
});

test("a parked cluster has no brokers and no alarms, and keeps its address", () => {
  expect([...all("Parked", "AutoScalingGroup"), ...all("Parked", "Alarm")]).toEqual([]);
  expect(all("Parked", "MillraceLayout")).toMatchObject([{ Slots: [] }]);
  expect(all("Parked", "Api")[0].id).toBe(all("Millrace", "Api")[0].id);
});

test("an existing table and bucket are used in place of new ones, each role having its share", () => {
  expect([...all("Parked", "Table"), ...all("Parked", "Bucket")]).toEqual([]);
  const allowed = (role, action) => {
    const { PolicyDocument } = all("Parked", "Policy").find(({ id }) => id.includes(`${role}Role`));
    const statements = PolicyDocument.Statement.filter(({ Action }) => Action.includes(action));
    return JSON.stringify(statements)
      .match(/kept[^"]*/g)
      ?.sort();
  };
  const [topics, catalog] = ["kept-bucket/topics/*", "kept-bucket/catalog/*"];

  for (const role of ["Brokers", "Maintenance", "Resources"]) {
    expect(allowed(role, "dynamodb:Query")).toEqual(["kept-table"]);
    expect(allowed(role, "s3:ListBucket")).toContain("kept-bucket");
    expect(allowed(role, "s3:GetObject")).toContain(catalog);
    expect(allowed(role, "kms:Decrypt")).toContain("kept");
  }
  expect(allowed("Brokers", "s3:PutObject")).toEqual([catalog, topics]);
  expect(allowed("Brokers", "s3:DeleteObject")).toContain(catalog);
  expect(allowed("Brokers", "s3:DeleteObject")).not.toContain(topics);
  expect(allowed("Maintenance", "s3:PutObject")).toEqual([topics]);
  expect(allowed("Maintenance", "s3:DeleteObject")).toEqual([topics]);
  expect(allowed("Resources", "s3:PutObject")).toBeUndefined();
});

test("the default has three zones, no NAT gateway, and nothing open to the internet", () => {
  const zones = all("Millrace", "Subnet").map(
    ({ AvailabilityZone }) => AvailabilityZone["Fn::Select"][0],
  );
  expect(zones).toEqual([0, 1, 2, 0, 1, 2]);
  expect(all("Millrace", "NatGateway")).toEqual([]);
  expect(all("Millrace", "LoadBalancer").map(({ Scheme }) => Scheme)).toEqual([
    "internal",
    "internal",
  ]);
  for (const group of all("Millrace", "SecurityGroup"))
    expect(group.SecurityGroupIngress).toBeUndefined();
  const rules = all("Millrace", "SecurityGroupIngress").map((rule) => {
    const [, source] = /^Queue(?:Gateway)?([A-Z][a-z]+)/.exec(
      rule.SourceSecurityGroupId["Fn::GetAtt"][0],
    );
    return `${source}:${rule.ToPort}`;
  });
  expect(rules.sort()).toEqual([
    "Balancer:7070",
    "Bootstrap:7070",
    "Bootstrap:9092",
    "Brokers:7071",
    "Ingest:7070",
    "Ingest:7071",
    "Link:80",
  ]);
});

test("the gateway's routes come from the route table", () => {
  const toIngest = ROUTES.filter(({ target }) => target === "ingest");
  expect(all("Millrace", "ApiGatewayV2::Route").map(({ RouteKey }) => RouteKey)).toEqual([
    "$default",
    ...[...toIngest, ...CONSOLE_ROUTES].map(({ method, path }) => `${method} ${path}`),
  ]);
});

test("user data fits EC2's limit, and the image suits the processor", () => {
  const [{ LaunchTemplateData: arm }] = all("Millrace", "LaunchTemplate");
  expect(JSON.stringify(arm.UserData).length).toBeLessThan(16_384);
  const [image] = all("Millrace", "MillraceImage");
  expect(arm.ImageId).toEqual({ "Fn::GetAtt": [image.id, "ImageId"] });
  expect([image.Parameter, all("Closed", "MillraceImage")[0].Parameter]).toEqual([
    expect.stringMatching(/-arm64$/),
    expect.stringMatching(/-x86_64$/),
  ]);
  const { Overrides } = all("Millrace", "AutoScalingGroup")[0].MixedInstancesPolicy.LaunchTemplate;
  expect(Overrides).toHaveLength(3);
});

test("private access has no gateway, and HTTPS on the load balancer", () => {
  expect(all("Closed", "Api")).toEqual([]);
  expect(all("Closed", "Listener")).toContainEqual(
    expect.objectContaining({ Port: 443, Protocol: "HTTPS" }),
  );
});

test("with private access, the load balancer serves the console", () => {
  const [{ Conditions, Actions }] = all("Closed", "ListenerRule");
  const group = all("Closed", "TargetGroup").find(({ id }) => id === Actions[0].TargetGroupArn.Ref);
  expect(Conditions).toMatchObject([{ PathPatternConfig: { Values: ["/", "/console/*"] } }]);
  expect(group.Targets[0].Id["Fn::GetAtt"][0]).toMatch(/^QueueConsoleFunction/);
  expect(all("Millrace", "ListenerRule")).toEqual([]);
});

test("a grantee gets one key in its own stack, with all its grants", () => {
  const [key, ...others] = all("Client", "MillraceKey");
  expect(others).toEqual([]);
  expect(all("Client", "MillraceRole")).toMatchObject([{ Grants: key.Grants }]);
  expect(JSON.parse(key.Grants)).toEqual([
    { action: "consume", topics: ["orders"], groups: ["billing"] },
    { action: "produce", topics: ["scratch"] },
    { action: "consume", topics: ["orders"], groups: ["emails"] },
  ]);
  expect(
    all("Client", "Policy").find(({ id }) => id.includes("DefaultPolicy")).PolicyDocument.Statement,
  ).toEqual([
    {
      Effect: "Allow",
      Action: "secretsmanager:GetSecretValue",
      Resource: { "Fn::GetAtt": [key.id, "SecretArn"] },
    },
  ]);
  expect(all("Open", "MillraceTopic")).toMatchObject([
    { Name: "orders", Settings: '{"partitions":12,"retentionMs":null}', OnRemoval: "keep" },
    { Name: "scratch", OnRemoval: "delete" },
  ]);
});

test("a time or a size may be given with its unit, but only once", () => {
  const stack = new Stack(newApp(), "Typed");
  const queue = new Millrace(stack, "Queue");
  const amounts = { retention: Duration.days(30), segmentSize: Size.mebibytes(8) };
  queue.addTopic("orders", { ...amounts, retentionSize: null }).addSubscription("emails", {
    lease: Duration.minutes(1),
    backoff: { most: Duration.hours(1) },
  });

  const settings = JSON.stringify(Template.fromStack(stack).toJSON()).replaceAll("\\", "");
  expect(settings).toContain(
    '{"retentionMs":2592000000,"retentionBytes":null,"segmentBytes":8388608}',
  );
  expect(settings).toContain('"backoff":{"mostMs":3600000},"leaseMs":60000');
  expect(() => queue.addTopic("a", { ...amounts, retentionMs: 1 })).toThrow("not both");
  expect(() => queue.addTopic("b", { retention: 30 })).toThrow("Duration.days(30)");
  expect(() => queue.addTopic("c", { schema: { requird: [] } })).toThrow("requird");
});

test("a role whose secret is not used has none", () => {
  expect(all("Parked", "MillraceRole")).toMatchObject([{ Quota: '{"requestsPerSecond":5}' }]);
  expect(all("Parked", "MillraceKey")).toMatchObject([{ Name: "admin" }]);
});

test("a push is declared with its function, once the brokers may invoke that one alone", () => {
  const [subscription] = all("Client", "MillraceSubscription");
  const [policy] = all("Client", "Policy").filter(({ id }) => subscription.DependsOn.includes(id));
  const arn = { "Fn::GetAtt": [all("Client", "Function")[0].id, "Arn"] };
  expect(policy.PolicyDocument.Statement).toEqual([
    {
      Effect: "Allow",
      Action: ["lambda:GetFunctionConfiguration", "lambda:InvokeFunction"],
      Resource: arn,
    },
  ]);
  expect(JSON.stringify(policy.Roles)).toContain("QueueBrokersRole");
  expect(subscription.Settings["Fn::Join"][1]).toContainEqual(arn);
});

test("every alarm pages, and has a section in the runbook", () => {
  const runbook = fs.readFileSync(join(ROOT, "docs/runbook.md"), "utf8");
  const alarms = [...all("Millrace", "Alarm"), ...all("Open", "Alarm")];
  expect(alarms.length).toBeGreaterThan(0);
  for (const { AlarmDescription, AlarmActions } of alarms) {
    expect(AlarmActions).toHaveLength(1);
    expect(runbook).toContain(`\n## ${/See "(\w+)"/.exec(AlarmDescription)[1]}\n`);
  }
});

describe("a bad option fails at synthesis", () => {
  const newStack = () => new Stack(newApp(), "Bad", { env: ENV });
  const domain = (stack, name, region?) => ({
    domain: { name, certificate: certificateIn(stack, region), hostedZone: zoneIn(stack) },
  });

  const withTable = (stack, table) => ({
    table,
    bucket: Bucket.fromBucketName(stack, "Bucket", "kept"),
  });

  test.each([
    ["whole number from 0 to 10", () => ({ brokersPerZone: -1 })],
    ["Pass bucket too", (stack) => ({ table: Table.fromTableName(stack, "Table", "kept") })],
    ["bucket must be a construct", () => ({ bucket: "kept" })],
    [
      "in the region eu-west-1",
      (stack) =>
        withTable(
          stack,
          Table.fromTableArn(
            stack,
            "Table",
            `arn:aws:dynamodb:eu-west-1:${ENV.account}:table/kept`,
          ),
        ),
    ],
    [
      'the partition key "pk"',
      (stack) =>
        withTable(
          stack,
          new Table(stack, "Table", { partitionKey: { name: "id", type: AttributeType.STRING } }),
        ),
    ],
    [
      "only the deploy knows",
      (stack) => ({
        brokersPerZone: new CfnParameter(stack, "N", { type: "Number" }).valueAsNumber,
      }),
    ],
    ["adminKeyVersion must be", () => ({ adminKeyVersion: NaN })],
    ['"public" or "private"', () => ({ access: "internal" })],
    [
      "one kind of processor",
      () => ({ instanceType: ["c6gd.large", "i4i.large"].map((name) => new InstanceType(name)) }),
    ],
    ["throttle.burstLimit", () => ({ throttle: { rateLimit: 5 } })],
    ["NVMe", () => ({ instanceType: new InstanceType("m7g.large") })],
    [
      "three different zones",
      () => ({ availabilityZones: ["us-east-2a", "us-east-2a", "us-east-2b"] }),
    ],
    ["three different zones", () => ({ availabilityZones: ["use2-az1", "use2-az2", "use2-az3"] })],
    ["no snapshots", () => ({ removalPolicy: RemovalPolicy.SNAPSHOT })],
    ["Pass vpc too", () => ({ vpcSubnets: {} })],
    ["found them in 2", (stack) => ({ vpc: vpcIn(stack, ["a", "b"]) })],
    [
      "Select private ones",
      (stack) => ({ vpc: vpcIn(stack), vpcSubnets: { subnetType: SubnetType.PUBLIC } }),
    ],
    ["must be a host name", (stack) => domain(stack, "https://queue.example.com")],
    ["not in the hosted zone", (stack) => domain(stack, "queue.notexample.com")],
    ["Request one in us-east-2", (stack) => domain(stack, "queue.example.com", "us-east-1")],
  ])("%s", (remedy, propsIn) => {
    const stack = newStack();
    expect(() => new Millrace(stack, "Queue", propsIn(stack))).toThrow(remedy);
  });

  test("of a topic or a grant", () => {
    const queue = new Millrace(newStack(), "Queue");
    expect(() => queue.addTopic("a/b")).toThrow("letters, digits");
    expect(() => queue.addTopic("n".repeat(250))).toThrow("1 to 249");
    const longest = queue.addTopic("n".repeat(249), { compression: "lz4", minCompactionLagMs: 1 });
    const resource = longest.node.defaultChild.node.defaultChild;
    expect(resource.stack.resolve(resource.logicalId).length).toBeLessThanOrEqual(255);
    expect(() => queue.addTopic("a", { partitions: 0 })).toThrow("an integer from 1 to 512");
    expect(() => queue.addTopic("b", { partition: 3 })).toThrow('no setting "partition"');
    expect(() => queue.addTopic("c", { minInSync: 4 })).toThrow("3 or less");
    expect(() => queue.addTopic("d", { replicas: 5 })).toThrow("raise brokersPerZone");
    const orders = queue.addTopic("orders");
    expect(() => orders.addSubscription("e", { leaseMs: 30 })).toThrow("from 1000 to");
    expect(() => orders.addSubscription("f", { attempts: 3 })).toThrow('no setting "attempts"');
    expect(() => orders.grantProduce(new AccountRootPrincipal())).toThrow("grant to a construct");
    expect(() => orders.grantConsume(queue.brokerRole, { group: "a b" })).toThrow("group must be");
    orders.grantProduce(queue.brokerRole);
    expect(() => orders.grantConsume(queue.brokerRole, { keyVersion: 2 })).toThrow("first grant");
  });
});
