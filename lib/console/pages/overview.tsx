import type { BrokerStatus, ClusterStatus, Throughput } from "#core/protocol/cluster.ts";
import { groupBy } from "#core/runtime/collections.ts";
import { href } from "../browser/address.ts";
import { clock } from "../browser/clock.ts";
import { REFRESH_MS, SLOW_REFRESH_MS, useAction, useResource } from "../browser/resource.ts";
import { useSession } from "../browser/session.ts";
import { surveyGroups } from "../browser/survey.ts";
import { formatCompact, formatCount, formatSize, plural, sum } from "../model/format.ts";
import { perSecond, timesOf, withEarlier } from "../model/rates.ts";
import { summaryOf, stallsOf } from "../model/stalls.ts";
import { FAULTS, isMissed, troublesOf } from "../model/troubles.ts";
import { Chart } from "../ui/chart.tsx";
import { TopicLinks } from "../ui/links.tsx";
import { Failure, Loaded, Notice } from "../ui/notices.tsx";
import { Badge, Facts, Heading, Missing, Section } from "../ui/page.tsx";

const THROUGHPUT_REFRESH_MS = 5000;
const MOST_GROUPS_NAMED = 3;

export function OverviewPage() {
  const { api } = useSession();
  const cluster = useResource(api.cluster, [], REFRESH_MS);
  return (
    <>
      <Heading title="Overview" />
      <Loaded resource={cluster}>
        {(status) => <Overview cluster={status} isCurrent={!cluster.error} />}
      </Loaded>
    </>
  );
}

function Overview({ cluster, isCurrent }: { cluster: ClusterStatus; isCurrent: boolean }) {
  const { api } = useSession();
  const topics = useResource(api.topics, [], SLOW_REFRESH_MS).data;
  const groups = useResource((signal) => surveyGroups(api, signal), [], SLOW_REFRESH_MS);
  const brokers = cluster.brokers.filter((one) => one.live || isMissed(one, cluster.brokers));
  const troubles = troublesOf(cluster);
  const stalled = (groups.data?.described ?? []).flatMap((group) => {
    const stalls = stallsOf(group, clock.nowMs());
    return stalls.length > 0 ? { name: group.name, stalls } : [];
  });
  const counted = (count: number | undefined, path: string) =>
    count === undefined ? (
      <Missing value={count} />
    ) : (
      <a href={href([path])}>{formatCount(count)}</a>
    );
  return (
    <>
      <div class="stack close" aria-live="polite">
        {troubles.map(({ tone, headline, detail, topics }) => (
          <Notice key={headline} tone={tone} title={headline}>
            {detail}{" "}
            {topics && (
              <>
                See <TopicLinks names={topics} tab="partitions" />.
              </>
            )}
          </Notice>
        ))}
        {stalled.slice(0, MOST_GROUPS_NAMED).map(({ name, stalls }) => (
          <Notice key={name} tone="warning" title={`The group ${name} is stalled`}>
            {summaryOf(stalls)}. <a href={href(["groups", name])}>See why</a>
          </Notice>
        ))}
        {stalled.length > MOST_GROUPS_NAMED && (
          <a href={href(["groups"])}>{plural(stalled.length, "group")} are stalled in all</a>
        )}
        {troubles.length === 0 && isCurrent && (
          <Notice tone="good" title="The cluster is healthy">
            Every broker is up and reaches DynamoDB and S3, and every partition has all its copies
            in sync.
          </Notice>
        )}
        {isCurrent && (groups.error !== undefined || groups.data?.isPartial) && (
          <p class="muted">
            Not every group could be checked for stalls.{" "}
            <a href={href(["groups"])}>See the groups</a>.
          </p>
        )}
      </div>
      <Facts
        look="tiles"
        facts={{
          "Brokers up": `${brokers.filter(({ live }) => live).length} of ${brokers.length}`,
          Topics: counted(topics?.length, "topics"),
          Partitions: topics ? (
            formatCount(sum(topics.map(({ partitions }) => partitions)))
          ) : (
            <Missing value={topics} />
          ),
          Groups: counted(groups.data?.count, "groups"),
        }}
      />
      <ThroughputCharts />
      <Section title="Brokers">
        <Zones brokers={brokers} controller={cluster.controller} />
      </Section>
    </>
  );
}

function ThroughputCharts() {
  const { api } = useSession();
  const load = async (signal: AbortSignal, earlier?: Throughput) =>
    withEarlier(await api.throughput(signal), earlier);
  const throughput = useResource(load, [], THROUGHPUT_REFRESH_MS);
  const charts = (data: Throughput) => (
    <div class="columns">
      <Chart
        title="Records a second"
        timesMs={timesOf(data)}
        series={[{ label: "Written", values: perSecond(data, "writtenRecords") }]}
        format={formatCompact}
      />
      <Chart
        title="Bytes a second"
        timesMs={timesOf(data)}
        series={[
          { label: "Written", values: perSecond(data, "writtenBytes") },
          { label: "Read", values: perSecond(data, "readBytes") },
        ]}
        format={formatSize}
        isBytes
      />
    </div>
  );
  // The page already says so when the cluster does not answer.
  return throughput.data ? (
    charts(throughput.data)
  ) : (
    <Loaded resource={throughput}>{charts}</Loaded>
  );
}

function Zones({
  brokers,
  controller,
}: {
  brokers: readonly BrokerStatus[];
  controller: string | null;
}) {
  const zones = [...groupBy(brokers, ({ zone }) => zone)].sort(([one], [other]) =>
    one.localeCompare(other),
  );
  return (
    <div class="columns narrow">
      {zones.map(([zone, members]) => (
        <section key={zone} class="card stack close" aria-label={`Zone ${zone}`}>
          <h3 class="muted">{zone}</h3>
          {members.map(
            ({ id, slot, url, kafkaAddress, live, draining, leaders, replicas, faults }) => (
              <div key={id} class="broker">
                <div class="row">
                  <strong>{slot}</strong>
                  <Badge tone={live ? "good" : "danger"}>{live ? "Up" : "Down"}</Badge>
                  {faults?.map((fault) => (
                    <Badge tone="danger">{FAULTS[fault].label}</Badge>
                  ))}
                  {id === controller && <Badge>Controller</Badge>}
                  {draining && <Badge tone="info">Draining</Badge>}
                </div>
                <p>
                  Holds {plural(replicas, "replica")}, leads {formatCount(leaders)}
                </p>
                <p class="muted code">{id}</p>
                <p class="muted code">{url}</p>
                {kafkaAddress && <p class="muted code">Kafka: {kafkaAddress}</p>}
                {draining && <Undrain id={id} slot={slot} />}
              </div>
            ),
          )}
        </section>
      ))}
    </div>
  );
}

function Undrain({ id, slot }: Pick<BrokerStatus, "id" | "slot">) {
  const { api } = useSession();
  const action = useAction();
  return (
    <div>
      <button aria-busy={action.isBusy} onClick={() => action.run(() => api.undrain(id))}>
        Stop draining {slot}
      </button>
      <Failure error={action.error} />
    </div>
  );
}
