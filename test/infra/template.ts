// Reads a synthesized template as CloudFormation would, given values for what only AWS knows.
import { execFileSync } from "node:child_process";
import fs from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";

export const REGION = "us-east-2";
export const STACK_ID = `arn:aws:cloudformation:${REGION}:123456789012:stack/Millrace/1f3a`;

const PSEUDO_PARAMETERS = {
  "AWS::Region": REGION,
  "AWS::AccountId": "123456789012",
  "AWS::Partition": "aws",
  "AWS::URLSuffix": "amazonaws.com",
  "AWS::StackId": STACK_ID,
};

export class Template {
  readonly resources;

  /** What `Fn::GetAtt` gives, by the attribute's name. */
  readonly attributes: Record<string, string> = {};
  private readonly outputs;

  constructor(
    readonly directory: string,
    stack = "Millrace",
  ) {
    const file = join(directory, `${stack}.template.json`);
    ({ Resources: this.resources, Outputs: this.outputs } = JSON.parse(
      fs.readFileSync(file, "utf8"),
    ));
  }

  /** From a bare `cdk synth` in that checkout, into a new directory. */
  static synthesize(checkout: string, { flags = [], stack = "Millrace" } = {}): Template {
    const directory = fs.mkdtempSync(join(tmpdir(), "millrace-synth-"));
    const env = {
      ...process.env,
      AWS_ENDPOINT_URL: "http://127.0.0.1:9",
      CDK_DISABLE_CLI_TELEMETRY: "true",
      CDK_DISABLE_VERSION_CHECK: "1",
      npm_config_offline: "true",
    };
    const words = [
      "synth",
      "--no-notices",
      "--no-lookups",
      "--quiet",
      "--output",
      directory,
      ...flags,
    ];
    execFileSync("node_modules/.bin/cdk", words, { cwd: checkout, env, stdio: "pipe" });
    return new Template(directory, stack);
  }

  output(name: string): string {
    return this.resolve(this.outputs[name].Value, this.attributes);
  }

  [Symbol.dispose](): void {
    fs.rmSync(this.directory, { recursive: true });
  }

  /** Logical ids, in the order of the template. */
  ids(type: string, part = ""): string[] {
    const ids = Object.keys(this.resources);
    return ids.filter((id) => this.resources[id].Type.endsWith(`::${type}`) && id.includes(part));
  }

  /** `attributes` overrides those of `Fn::GetAtt`, by name. */
  properties(id: string, attributes = {}) {
    return this.resolve(this.resources[id].Properties, { ...this.attributes, ...attributes });
  }

  /** Where synthesis put the asset that has this S3 key or URL. */
  assetAt(key: string): string {
    return join(this.directory, `asset.${/(\w+)\.zip$/.exec(key)[1]}`);
  }

  statementsOf(roleId: string) {
    return this.ids("IAM::Policy")
      .map((id) => this.properties(id))
      .filter(({ Roles }) => Roles.includes(nameOf(roleId)))
      .flatMap(({ PolicyDocument }) => PolicyDocument.Statement);
  }

  private attributeOf(id: string, name: string): string {
    const isFunction = name === "Arn" && this.resources[id].Type === "AWS::Lambda::Function";
    return isFunction ? functionArnOf(nameOf(id)) : `${name}:${nameOf(id)}`;
  }

  private resolve(value, attributes) {
    if (typeof value !== "object" || value === null) return value;
    if (Array.isArray(value)) return value.map((item) => this.resolve(item, attributes));
    const entries = Object.entries(value).map(([name, item]) => [
      name,
      this.resolve(item, attributes),
    ]);
    const [name, argument] = entries[0] ?? [];
    switch (name) {
      case "Ref":
        return nameOf(argument);
      case "Fn::GetAtt":
        return attributes[argument[1]] ?? this.attributeOf(argument[0], argument[1]);
      case "Fn::Sub":
        return argument.replace(/\$\{(.+?)\}/g, (_, id) => nameOf(id));
      case "Fn::Join":
        return argument[1].join(argument[0]);
      case "Fn::Select":
        return argument[1][argument[0]];
      case "Fn::Split":
        return argument[1].split(argument[0]);
      case "Fn::GetAZs":
        return ["a", "b", "c"].map((zone) => REGION + zone);
      case "Fn::Base64":
        return argument;
      default:
        return Object.fromEntries(entries);
    }
  }
}

/** A resource's physical name. Its ARN is this after "Arn:". */
export function nameOf(id: string): string {
  return PSEUDO_PARAMETERS[id] ?? id.toLowerCase();
}

export function functionArnOf(name: string): string {
  return `arn:aws:lambda:${REGION}:123456789012:function:${name}`;
}
