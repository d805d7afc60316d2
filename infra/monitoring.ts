import { Duration, Stack } from "aws-cdk-lib";
import * as cloudwatch from "aws-cdk-lib/aws-cloudwatch";
import { SnsAction } from "aws-cdk-lib/aws-cloudwatch-actions";
import { FilterPattern, type LogGroup } from "aws-cdk-lib/aws-logs";
import type { ITopic } from "aws-cdk-lib/aws-sns";
import { Construct } from "constructs";
import { REPORT_MESSAGE, type MetricsReport } from "#services/metrics/report.ts";
import { alarmsFor, type Watched } from "./alarms.ts";
import type { Balancer } from "./balancer.ts";
import type { Brokers } from "./brokers.ts";
import type { Gateway } from "./gateway.ts";
import { MAINTENANCE_INTERVAL, type Maintenance } from "./maintenance.ts";
import type { MillraceProps } from "./props.ts";
import type { Storage } from "./storage.ts";

export interface MonitoringProps extends Pick<MillraceProps, "maxLagAge"> {
  readonly alarmTopic: ITopic;
  readonly storage: Storage;
  readonly balancer: Balancer;
  readonly brokers: Brokers;
  readonly maintenance: Maintenance;
  readonly gateway: Gateway | undefined;
}

const period = Duration.minutes(1);

/** CloudWatch's metrics, alarms and dashboard. */
export class Monitoring extends Construct {
  constructor(scope: Construct, id: string, props: MonitoringProps) {
    super(scope, id);
    const { brokers, balancer, maintenance, alarmTopic } = props;
    const reported = reportedMetrics(this, brokers.logGroup);
    const watched: Watched = {
      ...reported,
      healthyBrokers: balancer.targets.metrics.healthyHostCount({ period, statistic: "Maximum" }),
      maintenanceRuns: maintenance.function.metricInvocations({ period: MAINTENANCE_INTERVAL }),
      maintenanceErrors: maintenance.function.metricErrors({ period: MAINTENANCE_INTERVAL }),
    };
    const limits = { brokerCount: brokers.groups.length, maxLagAge: props.maxLagAge };
    const alarms = Object.entries(alarmsFor(watched, limits)).map(([name, rule]) => {
      const alarmDescription = `${rule.alarmDescription} See "${name}" in Millrace's docs/runbook.md.`;
      const alarm = new cloudwatch.Alarm(this, name, { ...rule, alarmDescription });
      alarm.addAlarmAction(new SnsAction(alarmTopic));
      alarm.addOkAction(new SnsAction(alarmTopic));
      return alarm;
    });
    const status = new cloudwatch.AlarmStatusWidget({ title: "Alarms", alarms, width: 24 });
    new cloudwatch.Dashboard(this, "Dashboard", { widgets: [[status], graphs(watched, props)] });
  }
}

/**
 * Each broker logs a report a minute, and filters turn its fields into metrics. CloudWatch bills
 * each combination of dimensions, so they have none, and cost the same for any size of cluster.
 */
function reportedMetrics(scope: Construct, logGroup: LogGroup) {
  const stack = Stack.of(scope);
  const [, ...path] = scope.node.path.split("/").slice(0, -1);
  const metricNamespace = `Millrace/${stack.stackName}/${path.join("/").replace(/[^\w./-]/g, "")}`;
  const metric = (name: keyof MetricsReport, statistic = "Maximum") => {
    const field = `$.${name}`;
    const filterPattern = FilterPattern.all(
      FilterPattern.stringValue("$.msg", "=", REPORT_MESSAGE),
      FilterPattern.numberValue(field, ">=", 0),
    );
    const options = { filterPattern, metricNamespace, metricName: name, metricValue: field };
    return logGroup.addMetricFilter(name, options).metric({ period, statistic });
  };
  return {
    offlinePartitions: metric("offlinePartitions"),
    underReplicatedPartitions: metric("underReplicatedPartitions"),
    lagSeconds: metric("lagSeconds"),
    groupsThatSkippedLoss: metric("groupsThatSkippedLoss"),
    subscriptionAgeSeconds: metric("subscriptionAgeSeconds"),
    stalledSubscriptions: metric("stalledSubscriptions"),
    deadLetters: metric("deadLetters"),
    diskPressurePercent: metric("diskPressurePercent"),
    diskSick: metric("diskSick"),
    clockSkewSeconds: metric("clockSkewSeconds"),
    uploadDelaySeconds: metric("uploadDelaySeconds"),
    appendedBytes: metric("appendedBytes", "Sum"),
  } satisfies Record<keyof MetricsReport, cloudwatch.Metric>;
}

function graphs(watched: Watched, { storage, brokers, balancer, gateway }: MonitoringProps) {
  const graph = (title: string, ...left: cloudwatch.IMetric[]) =>
    new cloudwatch.GraphWidget({ title, left, width: 8, leftYAxis: { min: 0 } });
  const cpu = brokers.groups.map(
    ({ ref, node }) =>
      new cloudwatch.Metric({
        namespace: "AWS/EC2",
        metricName: "CPUUtilization",
        dimensionsMap: { AutoScalingGroupName: ref },
        label: node.scope?.node.id.toLowerCase(),
      }),
  );
  const { table } = storage;
  const [api, ingest] = [gateway?.api, gateway?.ingest.function];
  const requests = api
    ? [api.metricCount(), api.metricClientError(), api.metricServerError()]
    : [balancer.loadBalancer.metrics.requestCount()];
  return [
    graph("Bytes written a minute", watched.appendedBytes),
    graph("Requests", ...requests),
    graph("Age of the oldest uncommitted record, s", watched.lagSeconds),
    graph("Groups that skipped a loss in the last hour", watched.groupsThatSkippedLoss),
    graph("Age of the oldest unsettled record, s", watched.subscriptionAgeSeconds),
    graph(
      "Dead letters, and stalled subscriptions",
      watched.deadLetters,
      watched.stalledSubscriptions,
    ),
    graph("Partitions in trouble", watched.offlinePartitions, watched.underReplicatedPartitions),
    graph("Healthy brokers", watched.healthyBrokers),
    graph("Broker CPU, %", ...cpu),
    graph("Disk pressure, %", watched.diskPressurePercent),
    graph("Sick disks, and clock skew in s", watched.diskSick, watched.clockSkewSeconds),
    graph("Upload delay, s", watched.uploadDelaySeconds),
    graph("Maintenance", watched.maintenanceRuns, watched.maintenanceErrors),
    graph(
      "DynamoDB capacity used",
      table.metricConsumedReadCapacityUnits(),
      table.metricConsumedWriteCapacityUnits(),
    ),
    ...(ingest
      ? [
          graph("Ingest duration at p99, ms", ingest.metricDuration({ statistic: "p99" })),
          graph("Ingest failures", ingest.metricErrors(), ingest.metricThrottles()),
        ]
      : []),
  ];
}
