import fs from "node:fs";
import { Aws } from "aws-cdk-lib";
import { CfnAutoScalingGroup, CfnLifecycleHook } from "aws-cdk-lib/aws-autoscaling";
import * as ec2 from "aws-cdk-lib/aws-ec2";
import type { IInstanceProfile } from "aws-cdk-lib/aws-iam";
import { Construct } from "constructs";
import { bundlePath } from "./bundles.ts";
import { HTTP_PORT, KAFKA_PORT, RPC_PORT } from "./network.ts";

export interface SlotProps {
  readonly name: string;
  readonly subnet: ec2.ISubnet;
  /** In order of preference. */
  readonly instanceTypes: readonly ec2.InstanceType[];
  readonly machineImage: ec2.IMachineImage;
  readonly instanceProfile: IInstanceProfile;
  readonly securityGroup: ec2.ISecurityGroup;
  readonly targetGroupArns: string[];
  readonly eventTopicArn: string;
  readonly environment: Readonly<Record<string, string>>;
}

const HOOK_NAME = "drain";
const EVENTS = ["LAUNCH", "LAUNCH_ERROR", "TERMINATE", "TERMINATE_ERROR"].map(
  (event) => `autoscaling:EC2_INSTANCE_${event}`,
);

/**
 * The place of one broker: an Auto Scaling group of one instance, and of two during a deploy.
 * Renaming the group would delete the old one without waiting for its replicas to move.
 */
export class BrokerSlot extends Construct {
  readonly group: CfnAutoScalingGroup;
  readonly hook: CfnLifecycleHook;

  constructor(scope: Construct, id: string, props: SlotProps) {
    super(scope, id);
    this.group = new CfnAutoScalingGroup(this, "Group", {
      minSize: "1",
      maxSize: "2",
      // Stated, so that a rollback shrinks the group again. It then keeps the broker that worked.
      desiredCapacity: "1",
      terminationPolicies: ["NewestInstance"],
      // Under the load balancer's check, an outage that all brokers share would end them all.
      healthCheckType: "EC2",
      instanceLifecyclePolicy: { retentionTriggers: { terminateHookAbandon: "retain" } },
      vpcZoneIdentifier: [props.subnet.subnetId],
      targetGroupArns: props.targetGroupArns,
      notificationConfigurations: [{ topicArn: props.eventTopicArn, notificationTypes: EVENTS }],
    });
    const template = createTemplate(this, props, this.group.logicalId);
    const { launchTemplateId, latestVersionNumber: version } = template;
    this.group.mixedInstancesPolicy = {
      instancesDistribution: {
        onDemandAllocationStrategy: "prioritized",
        onDemandPercentageAboveBaseCapacity: 100,
      },
      launchTemplate: {
        launchTemplateSpecification: { launchTemplateId, version },
        overrides: props.instanceTypes.map((type) => ({ instanceType: type.toString() })),
      },
    };
    // cdk-nag looks for the template's encryption here alone, and CloudFormation refuses both.
    this.group.launchTemplate = { launchTemplateId, version };
    this.group.addPropertyDeletionOverride("LaunchTemplate");
    this.group.cfnOptions.creationPolicy = { resourceSignal: { count: 1, timeout: "PT1H" } };
    this.group.cfnOptions.updatePolicy = {
      // The new instance starts beside the old, and signals once it holds the slot's replicas.
      autoScalingRollingUpdate: {
        minInstancesInService: 1,
        maxBatchSize: 1,
        minSuccessfulInstancesPercent: 100,
        waitOnResourceSignals: true,
        pauseTime: "PT1H",
        suspendProcesses: [
          ...["HealthCheck", "ReplaceUnhealthy", "AZRebalance"],
          ...["AlarmNotification", "ScheduledActions", "InstanceRefresh"],
        ],
      },
    };

    // Holds an instance that ends for any other reason, such as a rollback, until it is empty.
    // As a resource of its own it is deleted first, and so does not delay the stack's removal.
    this.hook = new CfnLifecycleHook(this, "Hook", {
      autoScalingGroupName: this.group.ref,
      lifecycleHookName: HOOK_NAME,
      lifecycleTransition: "autoscaling:EC2_INSTANCE_TERMINATING",
      heartbeatTimeout: 300,
      // The group then retains the instance: only one that says so is known to be empty.
      defaultResult: "ABANDON",
    });
  }
}

function createTemplate(scope: Construct, props: SlotProps, groupId: string): ec2.LaunchTemplate {
  const { instanceTypes, machineImage, instanceProfile, securityGroup } = props;
  const [instanceType] = instanceTypes;
  const volume = ec2.BlockDeviceVolume.ebs(12, {
    encrypted: true,
    volumeType: ec2.EbsDeviceVolumeType.GP3,
  });
  return new ec2.LaunchTemplate(scope, "Template", {
    ...{ instanceType, machineImage, instanceProfile, securityGroup },
    httpTokens: ec2.LaunchTemplateHttpTokens.REQUIRED,
    blockDevices: [{ deviceName: "/dev/xvda", volume }],
    userData: userData({
      ...props.environment,
      MILLRACE_SLOT: props.name,
      MILLRACE_ZONE: props.subnet.availabilityZone,
      MILLRACE_HTTP_PORT: String(HTTP_PORT),
      MILLRACE_RPC_PORT: String(RPC_PORT),
      MILLRACE_KAFKA_PORT: String(KAFKA_PORT),
      MILLRACE_STACK: Aws.STACK_ID,
      MILLRACE_GROUP_ID: groupId,
      MILLRACE_HOOK: HOOK_NAME,
    }),
  });
}

/** boot.sh, with its settings after the first line. None is secret, and none holds a quote. */
function userData(environment: Readonly<Record<string, string>>): ec2.UserData {
  const script = fs.readFileSync(`${bundlePath("broker")}/boot.sh`, "utf8");
  const [shebang, ...body] = script.split("\n");
  const settings = Object.entries(environment).map(([name, value]) => `export ${name}='${value}'`);
  return ec2.UserData.custom([shebang, ...settings, ...body].join("\n"));
}
