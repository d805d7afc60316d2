import { App, Stack } from "aws-cdk-lib";
import { Role, ServicePrincipal } from "aws-cdk-lib/aws-iam";
import { Millrace } from "millrace/cdk";

const app = new App({ outdir: "cdk.out" });
const stack = new Stack(app, "Shop");
const checkout = new Role(stack, "Checkout", {
  assumedBy: new ServicePrincipal("lambda.amazonaws.com"),
});
new Millrace(stack, "Queue").addTopic("orders", { partitions: 12 }).grantProduce(checkout);
app.synth();
