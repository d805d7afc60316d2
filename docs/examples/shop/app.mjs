// The shop on AWS: orders arrive over HTTPS, and the billing function handles each.
import { fileURLToPath } from "node:url";
import { App, CfnOutput, Duration, Stack } from "aws-cdk-lib";
import { Code, Function, Runtime } from "aws-cdk-lib/aws-lambda";
import { Millrace } from "millrace/cdk";

const stack = new Stack(new App(), "Shop");
const queue = new Millrace(stack, "Queue");

const billing = new Function(stack, "Billing", {
  runtime: Runtime.NODEJS_24_X,
  code: Code.fromAsset(fileURLToPath(new URL("billing", import.meta.url))),
  handler: "index.handler",
  timeout: Duration.seconds(10),
});
queue.addTopic("orders").addSubscription("billing", { push: billing });

new CfnOutput(stack, "Url", { value: queue.url });
new CfnOutput(stack, "AdminKeyArn", { value: queue.adminKey.secretArn });
