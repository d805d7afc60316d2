// The differences that we keep, by their titles in docs/kafka-differences.md, which has the reasons.
// Each pattern must match some line of the comparison, and each line some pattern.

export const LISTED: Record<string, RegExp[]> = {
  "Default counts": [/createTopics, the default counts: .*numPartitions: 1 → 3$/],
  "Many partitions": [/createTopics, 1,000 partitions: .*: none → invalidPartitions$/],
  "Chosen replicas": [
    /createTopics, chosen replicas.*: (none|invalidRequest) → invalidReplicaAssignment$/,
  ],
  "Dots and underscores": [/createTopics, that name with an underscore: .*: invalidTopic → none$/],
  "A creation that is only checked": [/createTopics, only checked: .*topicId: some → none$/],
  Growth: [/createPartitions, (to no multiple|a compacted topic): .*: none → invalidPartitions$/],
  "Defaults of configs": [
    /describeConfigs, all: .*\[(delete\.retention\.ms|local\.retention\.ms|segment\.bytes|segment\.ms|message\.timestamp\.after\.max\.ms)\]\.value: /,
    /describeConfigs, all: .*\[min\.insync\.replicas\]\.configSource: 3 → 5$/,
    /describeConfigs, synonyms: .*(synonyms: 1 listed → 2 listed|\[log\.retention\.ms\]: only Millrace)$/,
  ],
  "Refused configs": [
    /incrementalAlterConfigs, (max\.message\.bytes=10000000|message\.timestamp\.after\.max\.ms=1000|message\.timestamp\.type=LogAppendTime): .*: none → invalidConfig$/,
  ],
  "Brokers' configs": [/incrementalAlterConfigs, every broker: .*: none → invalidRequest$/],
  "An unknown config operation": [
    /incrementalAlterConfigs, an unknown operation: .*: unknownServerError → invalidRequest$/,
  ],
  "Timestamps to come": [/produce, a time to come: .*: invalidTimestamp → none$/],
  "Negative timestamps": [/produce, (no timestamp|a time before 1970): .*: none → invalidRecord$/],
  "Reserved headers": [/produce, a header named millrace\.id: .*: none → invalidRecord$/],
  "Large records": [/produce, a record of 2 MiB in gzip: .*: none → messageTooLarge$/],
  "Sloppy batches": [
    /produce, (a record's flags|an unknown flag|the append-time flag|bytes after the batch|offsets out of order): .*: none → invalidRecord$/,
  ],
  "Broken batches": [
    /produce, (a negative length|magic 3): .*: corruptMessage → invalidRecord$/,
    /produce, (an unknown codec|garbage for gzip|garbage for records): .*: unknownServerError → invalidRecord$/,
    /produce, a transaction without an id: .*: transactionalIdAuthorizationFailed → invalidRecord$/,
  ],
  "Details of a refusal": [
    / produce, .*logStartOffset: -1 → 0$/,
    /produce, no key on a compacted topic: .*recordErrors(: 1 listed → \[\]|\[\]: only Kafka)$/,
  ],
  "A late start": [/produce, a late start on an empty partition: .*: none → notEnoughReplicas$/],
  "A late retry": [
    /produce, the sixth last again: .*: outOfOrderSequenceNumber → duplicateSequenceNumber$/,
  ],
  "A repeated batch": [/produce, the (first batch|fifth last) again: .*logAppendTimeMs: \d+ → -1$/],
  "Fetch sessions": [/fetch, a new session: sessionId: \d+ → 0$/],
  "A batch's latest time": [
    /^reads .* fetch, .*maxTimestamp: (\+30 ms → \+31 ms|\+50 ms → \+63 ms)$/,
  ],
  "Aborted batches": [
    /fetch, committed, after an abort: .*(abortedTransactions: 1 listed → \[\]|abortedTransactions\[\]: only Kafka|records: 2 listed → 1 listed|records\[2\]: only Kafka)$/,
    /fetch, (an unknown (partition|topic)|by the old id): .*abortedTransactions: \[\] → null$/,
  ],
  Markers: [/^outcomes .* fetch, .*records\[[13]\]\.(contents|producerId|producerEpoch): /],
  "One partition twice": [/listOffsets, one partition twice: /],
  "An empty group id": [/offsetCommit, no group id: .*: none → invalidGroupId$/],
  "A classic group in a rebalance": [
    /listGroups, (before the assignment|during a rebalance): .*groupState: (CompletingRebalance → Empty|PreparingRebalance → Stable)$/,
    /describeGroups, during a rebalance: .*memberAssignment: "ann" → ""$/,
  ],
  Assignors: [
    /consumerGroupHeartbeat, ann with the range assignor: errorCode: none → unsupportedAssignor$/,
  ],
  Heartbeats: [/consumerGroupHeartbeat, .*: heartbeatIntervalMs: 5000 → 1000$/],
  "Member epochs": [
    /consumerGroup(Heartbeat|Describe), .*(member|group|assignment)Epoch: [1-9]\d* → [1-9]\d*$/,
    /consumerGroupHeartbeat, ann (gives both up|gives it up|missed that answer): assignment(: only Kafka|\.topicPartitions.*: only Millrace)$/,
  ],
  "A heartbeat to no group": [
    /consumerGroupHeartbeat, ann (leaves|to) an unknown group: errorCode: groupIdNotFound → unknownMemberId$/,
  ],
  "A static member that is away": [
    /consumerGroupDescribe, while paused: .*(groupState: Reconciling → Stable|members\[<ann>\]: only Kafka|members\[some\]: only Millrace)$/,
  ],
  "Older calls on a consumer group": [
    /describeGroups, (when stable|after the change): .*(groupState: Dead → Stable|members: \[\] → 1 listed|members\[<[\w ]+>\]: only Millrace|protocol(Data|Type): {2}→ (uniform|consumer))$/,
    /offsetCommit, a member, by an older version: .*: unsupportedVersion → none$/,
  ],
  "Two protocols in one group": [
    /consumerGroupHeartbeat, old consumer joins classic members: errorCode: none → groupIdNotFound$/,
    /joinGroup, a classic member joins consumers: errorCode: memberIdRequired → inconsistentGroupProtocol$/,
  ],
  Fencing: [
    /^fencing .*producerEpoch: (2 → 1|3 → 2)$/,
    /Transactions, after fencing: .*(transactionState: Empty → CompleteAbort|transactionStartTimeMs: -1 → some)$/,
  ],
  "Ending a transaction both ways": [
    /\(newest\) endTxn, (abort what was committed|commit what was aborted): errorCode: invalidTxnState → producerFenced$/,
  ],
  "A plain batch amid a transaction": [
    /produce, outside the open transaction: .*: invalidTxnState → none$/,
  ],
  "User names": [
    /saslAuthenticate, (acting as another|no user name), turn 1: errorCode: saslAuthenticationFailed → none$/,
  ],
  "Signing in out of turn": [
    /describeCluster, no token, turn 1: answered illegalSaslState → closed$/,
    /saslAuthenticate, no handshake, turn 0: closed → answered illegalSaslState$/,
  ],
  "A client's name": [/apiVersions, a bad name: errorCode: invalidRequest → none$/],
};
