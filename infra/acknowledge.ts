import { Validations } from "aws-cdk-lib";
import type { IConstruct } from "constructs";

/** Records why a part departs from rules of cdk-nag's AWS Solutions pack. */
export function acknowledge(part: IConstruct, reasons: Readonly<Record<string, string>>): void {
  for (const [rule, reason] of Object.entries(reasons)) {
    Validations.of(part).acknowledge({ id: `AwsSolutions-${rule}`, reason });
  }
}
