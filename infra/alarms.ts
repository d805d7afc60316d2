// docs/runbook.md has a section for each of these.
import { Duration } from "aws-cdk-lib";
import { type AlarmProps, ComparisonOperator, MathExpression } from "aws-cdk-lib/aws-cloudwatch";
import { type Metric, TreatMissingData } from "aws-cdk-lib/aws-cloudwatch";
import type { MetricsReport } from "#services/metrics/report.ts";
import { MAINTENANCE_INTERVAL } from "./maintenance.ts";

export type Watched = Readonly<
  Record<keyof MetricsReport | "healthyBrokers" | "maintenanceRuns" | "maintenanceErrors", Metric>
>;

interface Limits {
  readonly brokerCount: number;
  readonly maxLagAge: Duration | undefined;
}

export function alarmsFor(watched: Watched, limits: Limits): Record<string, AlarmProps> {
  const { brokerCount, maxLagAge = Duration.minutes(15) } = limits;
  const goodRuns = new MathExpression({
    expression: "runs - errors",
    usingMetrics: { runs: watched.maintenanceRuns, errors: watched.maintenanceErrors },
    period: MAINTENANCE_INTERVAL,
  });
  return {
    OfflinePartitions: {
      ...above(watched.offlinePartitions, 0, 2),
      alarmDescription: "Partitions take no writes, or no controller reports.",
      treatMissingData: TreatMissingData.BREACHING,
    },
    UnderReplicatedPartitions: {
      ...above(watched.underReplicatedPartitions, 0, 10),
      alarmDescription: "Partitions have had too few copies for ten minutes.",
    },
    BrokerMissing: {
      ...below(watched.healthyBrokers, brokerCount, 10),
      alarmDescription: "A broker has been down for ten minutes.",
    },
    ConsumerLag: {
      ...above(watched.lagSeconds, maxLagAge.toSeconds(), 5),
      alarmDescription: "A group has left a record uncommitted for too long.",
    },
    LossSkipped: {
      ...above(watched.groupsThatSkippedLoss, 0, 1),
      alarmDescription: "A group of Kafka clients has gone past records that were lost.",
    },
    SubscriptionAge: {
      ...above(watched.subscriptionAgeSeconds, maxLagAge.toSeconds(), 5),
      alarmDescription: "A subscription has left a record unsettled for too long.",
    },
    SubscriptionStalled: {
      ...above(watched.stalledSubscriptions, 0, 3),
      alarmDescription: "A subscription is held up by a gap, a limit, or Lambda's refusal.",
    },
    DeadLetters: {
      ...above(watched.deadLetters, 0, 1),
      alarmDescription: "A subscription has dead letters that have not been redriven.",
    },
    DiskPressure: {
      ...above(watched.diskPressurePercent, 50, 2),
      alarmDescription: "A broker's disk is filling with records that it cannot evict.",
    },
    DiskSick: {
      ...above(watched.diskSick, 0, 2),
      alarmDescription: "A broker's disk is far slower than the others, hangs, or fails reads.",
    },
    ClockSkew: {
      ...above(watched.clockSkewSeconds, 0, 2),
      alarmDescription: "A broker's clock disagrees with the other brokers' or with DynamoDB's.",
    },
    UploadBacklog: {
      ...above(watched.uploadDelaySeconds, 300, 5),
      alarmDescription: "Segments are not reaching S3, and exist only on the brokers.",
    },
    MaintenanceFailing: {
      ...below(goodRuns, 1, 4),
      alarmDescription: "Retention and compaction have not had a good run for twenty minutes.",
    },
  };
}

type Rule = (metric: AlarmProps["metric"], threshold: number, periods: number) => AlarmProps;

const above: Rule = (metric, threshold, evaluationPeriods) => ({
  ...{ metric, threshold, evaluationPeriods },
  comparisonOperator: ComparisonOperator.GREATER_THAN_THRESHOLD,
  treatMissingData: TreatMissingData.NOT_BREACHING,
});

const below: Rule = (metric, threshold, evaluationPeriods) => ({
  ...{ metric, threshold, evaluationPeriods },
  comparisonOperator: ComparisonOperator.LESS_THAN_THRESHOLD,
  treatMissingData: TreatMissingData.BREACHING,
});
