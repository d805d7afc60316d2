// Bad options fail at synthesis, where nothing has been made yet.
import { RemovalPolicy, Stack, Token } from "aws-cdk-lib";
import { Table } from "aws-cdk-lib/aws-dynamodb";
import type { InstanceType } from "aws-cdk-lib/aws-ec2";
import type { Construct } from "constructs";
import type { MillraceDomain, MillraceProps } from "./props.ts";

export const ZONE_COUNT = 3;
const MAX_BROKERS_PER_ZONE = 10;
const ZONE_NAME = /^[a-z]+(-[a-z]+)+-\d+[a-z]$/;
const HOST_NAME = /^([a-z0-9]([a-z0-9-]*[a-z0-9])?\.)+[a-z][a-z0-9-]+$/;
/** The storage families, and any other with a "d" after its generation. */
const NVME_INSTANCE_TYPE = /^(i[ms]?[3-9][a-z]*|[cmrxz]\d+[a-z]*d[a-z]*)\.[a-z0-9-]+$/;

export function badOption(scope: Construct, message: string): Error {
  return new Error(`${scope.node.path}: ${message}`);
}

export function checkProps(scope: Construct, props: MillraceProps): void {
  const { access, brokersPerZone, adminKeyVersion, availabilityZones, domain } = props;
  const check = (isGood: boolean, message: string) => {
    if (!isGood) throw badOption(scope, message);
  };
  check(
    access === undefined || ["public", "private"].includes(access),
    `access must be "public" or "private", not ${JSON.stringify(access)}.`,
  );
  check(
    props.vpcSubnets === undefined || props.vpc !== undefined,
    "vpcSubnets selects from an existing VPC. Pass vpc too, or leave it out.",
  );
  check(
    props.removalPolicy !== RemovalPolicy.SNAPSHOT,
    "A bucket has no snapshots. Set removalPolicy to RETAIN or DESTROY.",
  );
  check(
    props.table === undefined || props.bucket !== undefined,
    "An existing table lists the objects in its bucket. Pass bucket too.",
  );
  checkStorage(scope, props);
  checkCount(scope, "brokersPerZone", brokersPerZone, { least: 0, most: MAX_BROKERS_PER_ZONE });
  checkCount(scope, "adminKeyVersion", adminKeyVersion);
  if (availabilityZones) checkZones(scope, availabilityZones);
  checkCount(scope, "imageVersion", props.imageVersion);
  if (props.instanceType) checkInstanceTypes(scope, [props.instanceType].flat());
  if (props.throttle) {
    for (const name of ["rateLimit", "burstLimit"] as const) {
      checkCount(scope, `throttle.${name}`, props.throttle[name] ?? NaN);
    }
  }
  if (domain) checkDomain(scope, domain);
}

/** These decide which resources exist, so they must be known at synthesis. */
export function checkCount(
  scope: Construct,
  name: string,
  count = 1,
  { least = 1, most = 1_000_000 } = {},
): void {
  if (Number.isInteger(count) && count >= least && count <= most) return;
  const found = Token.isUnresolved(count) ? "a value that only the deploy knows" : count;
  throw badOption(scope, `${name} must be a whole number from ${least} to ${most}, not ${found}.`);
}

/** What synthesis cannot see, the deploy finds when it reads both before it starts a broker. */
function checkStorage(scope: Construct, { table, bucket }: MillraceProps): void {
  for (const [name, resource] of Object.entries({ table, bucket })) {
    if (resource === undefined) continue;
    if (!resource?.env) {
      throw badOption(
        scope,
        `${name} must be a construct, such as Table.fromTableName or Bucket.fromBucketName gives.`,
      );
    }
    // An imported table has its stack's `env`, whatever its ARN says.
    const [, , , region, account] = "tableArn" in resource ? resource.tableArn.split(":") : [];
    for (const part of ["region", "account"] as const) {
      const [wanted, found] = [
        Stack.of(scope)[part],
        { region, account }[part] ?? resource.env[part],
      ];
      if (!areKnown(wanted, found) || found === wanted) continue;
      throw badOption(
        scope,
        `The ${name} is in the ${part} ${found}, and the stack in ${wanted}. Deploy there, or pass a copy that is in ${wanted}.`,
      );
    }
  }
  if (!(table instanceof Table)) return;
  const { partitionKeys, sortKeys } = table.schemaV2();
  const keys = [...partitionKeys, ...sortKeys].map(({ name, type }) => `${name}:${type}`);
  if (keys.join() === "pk:S,sk:S") return;
  throw badOption(
    scope,
    'The table needs the partition key "pk" and the sort key "sk", both strings.',
  );
}

function checkZones(scope: Construct, zones: readonly string[]): void {
  const isName = (zone: string) => Token.isUnresolved(zone) || ZONE_NAME.test(zone);
  const count = new Set(zones).size;
  if (count === ZONE_COUNT && count === zones.length && zones.every(isName)) return;
  throw badOption(
    scope,
    `availabilityZones must name three different zones, such as us-east-2a, us-east-2b and us-east-2c, not ${JSON.stringify(zones)}.`,
  );
}

function checkInstanceTypes(scope: Construct, types: readonly InstanceType[]): void {
  for (const type of types) checkInstanceType(scope, type);
  if (new Set(types.map(({ architecture }) => architecture)).size === 1) return;
  throw badOption(
    scope,
    "The types in instanceType share one image, so give at least one, and all for one kind of processor.",
  );
}

function checkInstanceType(scope: Construct, type: InstanceType): void {
  const name = type.toString();
  if (Token.isUnresolved(name)) {
    throw badOption(scope, "instanceType decides the image, so give it as a plain name.");
  }
  if (NVME_INSTANCE_TYPE.test(name)) return;
  throw badOption(
    scope,
    `Brokers keep their logs on NVMe instance storage, and ${JSON.stringify(name)} is not known to have it. Choose one such as c6gd.large, m7gd.large or im4gn.large.`,
  );
}

function checkDomain(scope: Construct, { name, certificate, hostedZone }: MillraceDomain): void {
  if (!Token.isUnresolved(name) && !HOST_NAME.test(name)) {
    throw badOption(
      scope,
      `domain.name must be a host name in lower case, such as queue.example.com, not ${JSON.stringify(name)}.`,
    );
  }
  if (!certificate) throw badOption(scope, `domain needs a certificate for ${name}.`);
  const zone = hostedZone?.zoneName;
  if (zone && areKnown(name, zone) && !`.${name}`.endsWith(`.${zone}`)) {
    throw badOption(scope, `${name} is not in the hosted zone ${zone}. Pass the zone that has it.`);
  }
  const [wanted, found] = [Stack.of(scope).region, certificate.certificateArn.split(":")[3]];
  if (found && areKnown(wanted, certificate.certificateArn) && found !== wanted) {
    throw badOption(scope, `The certificate is in ${found}. Request one in ${wanted}.`);
  }
}

/** Whether some part of it is known only at the deploy. */
export function hasTokens(value: unknown): boolean {
  if (Token.isUnresolved(value)) return true;
  return typeof value === "object" && value !== null && Object.values(value).some(hasTokens);
}

function areKnown(...values: string[]): boolean {
  return !values.some((value) => Token.isUnresolved(value));
}
