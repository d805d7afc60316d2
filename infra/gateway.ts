import { Duration, type RemovalPolicy } from "aws-cdk-lib";
import { AccessLogFormat } from "aws-cdk-lib/aws-apigateway";
import * as http from "aws-cdk-lib/aws-apigatewayv2";
import { HttpAlbIntegration } from "aws-cdk-lib/aws-apigatewayv2-integrations";
import { HttpLambdaIntegration } from "aws-cdk-lib/aws-apigatewayv2-integrations";
import { Port } from "aws-cdk-lib/aws-ec2";
import { Construct } from "constructs";
import { CONSOLE_ROUTES, ROUTES } from "#core/protocol/routes.ts";
import { LAMBDA_MEMORY_MIB } from "#tools/local/lambda-context.ts";
import { acknowledge } from "./acknowledge.ts";
import type { Authority } from "./authority.ts";
import type { Balancer } from "./balancer.ts";
import type { Bootstrap } from "./bootstrap.ts";
import type { Brokers } from "./brokers.ts";
import { createLogGroup, Handler, vendedLogName } from "./handler.ts";
import { allowAwsApis, HTTP_PORT, type StackNetwork, RPC_PORT } from "./network.ts";
import type { MillraceDomain, MillraceProps } from "./props.ts";
import type { Storage } from "./storage.ts";

export interface GatewayProps {
  readonly network: StackNetwork;
  readonly storage: Storage;
  readonly balancer: Balancer;
  readonly bootstrap: Bootstrap;
  readonly authority: Authority;
  readonly brokers: Brokers;
  readonly webConsole: Handler;
  readonly domain: MillraceDomain | undefined;
  readonly throttle?: MillraceProps["throttle"];
  readonly removalPolicy: RemovalPolicy;
}

/** A request with no key costs money too. */
const DEFAULT_THROTTLE = { rateLimit: 1000, burstLimit: 2000 };

/** No header is logged, so no key is. */
const ACCESS_LOG_FIELDS = {
  requestId: "$context.requestId",
  time: "$context.requestTimeEpoch",
  address: "$context.identity.sourceIp",
  method: "$context.httpMethod",
  path: "$context.path",
  status: "$context.status",
  latencyMs: "$context.responseLatency",
  error: "$context.integrationErrorMessage",
};

/** The public front door: writes and the console's files go to Lambdas, and all else to the brokers. */
export class Gateway extends Construct {
  readonly api: http.HttpApi;
  readonly domainName: http.DomainName | undefined;
  readonly ingest: Handler;

  constructor(scope: Construct, id: string, props: GatewayProps) {
    super(scope, id);
    const { domain, removalPolicy, throttle = DEFAULT_THROTTLE } = props;
    this.ingest = createIngest(this, props);
    this.domainName =
      domain &&
      new http.DomainName(this, "Domain", {
        domainName: domain.name,
        certificate: domain.certificate,
      });
    this.api = new http.HttpApi(this, "Api", {
      apiName: this.node.path,
      createDefaultStage: false,
      defaultIntegration: linkToBrokers(this, props),
    });
    const lambdas = {
      ingest: new HttpLambdaIntegration("Ingest", this.ingest.function),
      console: new HttpLambdaIntegration("Console", props.webConsole.function),
    };
    for (const { method, path, target } of [...ROUTES, ...CONSOLE_ROUTES]) {
      if (target === "brokers") continue;
      this.api.addRoutes({
        path,
        methods: [http.HttpMethod[method]],
        integration: lambdas[target],
      });
    }
    // Any other stage would put its name in front of the path that the brokers see.
    this.api.addStage("Stage", {
      stageName: "$default",
      autoDeploy: true,
      throttle,
      domainMapping: this.domainName && { domainName: this.domainName },
      accessLogSettings: {
        destination: new http.LogGroupLogDestination(
          createLogGroup(this, removalPolicy, vendedLogName(this)),
        ),
        format: AccessLogFormat.custom(JSON.stringify(ACCESS_LOG_FIELDS)),
      },
    });
    acknowledge(this.api, {
      APIG4:
        "The ingest Lambda and the brokers check each request's API key or token. The console's files need none.",
    });
  }
}

function createIngest(scope: Construct, props: GatewayProps): Handler {
  const { network, storage, bootstrap, authority, brokers, removalPolicy } = props;
  const group = network.securityGroup(new Construct(scope, "IngestAccess"), "Millrace ingest");
  allowAwsApis(group);
  group.connections.allowTo(brokers.securityGroup, Port.tcp(RPC_PORT), "Ingest to leaders");
  group.connections.allowTo(
    bootstrap.securityGroup,
    Port.tcp(HTTP_PORT),
    "Ingest while DynamoDB is down",
  );
  const ingest = new Handler(scope, "Ingest", {
    bundle: "ingest",
    description: "Millrace: validates writes and sends them to their leaders",
    memorySize: LAMBDA_MEMORY_MIB,
    // Just under API Gateway's own limit.
    timeout: Duration.seconds(29),
    vpc: network.vpc,
    vpcSubnets: { subnets: network.innerSubnets },
    securityGroups: [group],
    environment: {
      MILLRACE_AUTH: "required",
      MILLRACE_TABLE: storage.table.tableName,
      MILLRACE_BROKERS_URL: bootstrap.url,
      MILLRACE_CA: authority.certificate,
    },
    removalPolicy,
  });
  storage.allowTable(ingest.role, { put: ["transaction*"] });
  // A new release reaches the brokers first, so that they understand whatever it sends them.
  ingest.function.node.addDependency(...brokers.groups);
  return ingest;
}

function linkToBrokers(scope: Construct, { network, balancer, domain }: GatewayProps) {
  const group = network.securityGroup(new Construct(scope, "LinkAccess"), "Millrace VPC link");
  group.connections.allowToDefaultPort(balancer.listener, "API Gateway");
  const vpcLink = new http.VpcLink(scope, "Link", {
    vpc: network.vpc,
    subnets: { subnets: network.innerSubnets },
    securityGroups: [group],
  });
  const requestId = http.MappingValue.contextVariable("requestId");
  return new HttpAlbIntegration("Brokers", balancer.listener, {
    vpcLink,
    // API Gateway trusts only public authorities, so without a domain this hop has no TLS.
    secureServerName: domain?.name,
    parameterMapping: new http.ParameterMapping().overwriteHeader("x-request-id", requestId),
  });
}
