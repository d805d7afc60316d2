import { useState } from "preact/hooks";
import type { BlockedKey, SubscriptionDescription } from "#core/protocol/subscriptions.ts";
import { goAfter, href, recordHref } from "../browser/address.ts";
import { clock } from "../browser/clock.ts";
import { REFRESH_MS, useAction, useResource } from "../browser/resource.ts";
import { useSession } from "../browser/session.ts";
import { formatCompact, formatCount, formatDuration, formatTime, plural } from "../model/format.ts";
import { Chart, useSamples } from "../ui/chart.tsx";
import { ConfirmDialog } from "../ui/dialog.tsx";
import { TopicLink } from "../ui/links.tsx";
import { Empty, Failure, Loaded, Notice } from "../ui/notices.tsx";
import { Facts, Heading, Section } from "../ui/page.tsx";
import { type Column, Table } from "../ui/table.tsx";
import { PushedFunction } from "./pushed-function.tsx";
import { longestWaitOf, SubscriptionState } from "./subscriptions.tsx";

interface Props {
  readonly subscription: SubscriptionDescription;
}

export function SubscriptionPage({ name }: { name: string }) {
  const { api, rights } = useSession();
  const resource = useResource((signal) => api.subscription(name, signal), [], REFRESH_MS);
  const [isDeleting, setDeleting] = useState(false);
  const pausing = useAction();
  const { data, reload } = resource;
  const isAdmin = rights.may("admin", "group", name);
  const togglePause = () =>
    pausing.run(() => api.updateSubscription(name, { paused: !data?.paused }).then(reload));
  return (
    <>
      <Heading
        title={name}
        parent={{ label: "Subscriptions", href: href(["subscriptions"]) }}
        badges={data && <SubscriptionState subscription={data} />}
      >
        {data && isAdmin && (
          <>
            <button onClick={() => setDeleting(true)}>Delete…</button>
            <button class="primary" aria-busy={pausing.isBusy} onClick={togglePause}>
              {data.paused ? "Resume" : "Pause"}
            </button>
          </>
        )}
      </Heading>
      <Failure error={pausing.error} />
      <Loaded resource={resource}>
        {(subscription) => (
          <>
            <Troubles subscription={subscription} />
            <Backlog subscription={subscription} />
            <PushedFunction subscription={subscription} />
            <BlockedKeys subscription={subscription} />
            <DeadLetters subscription={subscription} onRedriven={reload} />
            <Settings subscription={subscription} />
          </>
        )}
      </Loaded>
      {isDeleting && (
        <ConfirmDialog
          title={`Delete ${name}?`}
          label="Delete subscription"
          name={name}
          onConfirm={() => goAfter(api.deleteSubscription(name), href(["subscriptions"]))}
          onClose={() => setDeleting(false)}
        >
          <p>
            What it knows of its records goes for good, and its workers get an error. Its topic and
            its dead letters stay.
          </p>
        </ConfirmDialog>
      )}
    </>
  );
}

function Troubles({ subscription: { problem, skipped } }: Props) {
  return (
    <>
      {problem && (
        <Notice tone="danger" title="Records are held up">
          {problem.message}
        </Notice>
      )}
      {skipped && (
        <Notice tone="warning" title="A worker skipped records that were gone">
          Offsets {skipped.from} up to {skipped.to} of {skipped.topic}/{skipped.partition}, at{" "}
          {formatTime(skipped.at)}.
        </Notice>
      )}
    </>
  );
}

function Backlog({ subscription }: Props) {
  const { backlog, inFlight, retrying, delayed } = subscription;
  const samples = useSamples(subscription, (one) => one.backlog);
  return (
    <>
      <Facts
        look="tiles"
        facts={{
          Backlog: formatCount(backlog),
          "Longest wait": longestWaitOf(subscription),
          "In flight": formatCount(inFlight),
          Retrying: formatCount(retrying),
          Delayed: formatCount(delayed),
        }}
      />
      <Chart
        title="Backlog, since this page opened"
        timesMs={samples.map(({ atMs }) => atMs)}
        series={[{ label: "Backlog", values: samples.map(({ sample }) => sample) }]}
        format={formatCompact}
      />
    </>
  );
}

function BlockedKeys({ subscription: { topic, blockedKeys, blockedKeyCount } }: Props) {
  const mayRead = useSession().rights.may("consume", "topic", topic);
  const columns: Column<BlockedKey>[] = [
    {
      heading: "Key",
      look: "key code",
      cell: (blocked) => {
        const label = <bdi>{blocked.key ?? blocked.keyBase64 ?? `offset ${blocked.offset}`}</bdi>;
        return mayRead ? <a href={recordHref(topic, blocked)}>{label}</a> : label;
      },
    },
    { heading: "Last error", look: "fill code", cell: ({ error }) => <bdi>{error}</bdi> },
    { heading: "Attempts", look: "figure", cell: ({ attempts }) => attempts },
    { heading: "Waiting behind", look: "figure", cell: ({ waiting }) => formatCount(waiting) },
    {
      heading: "Next attempt",
      look: "figure",
      cell: ({ retryAt }) =>
        retryAt === null || retryAt <= clock.nowMs()
          ? "now"
          : `in ${formatDuration(retryAt - clock.nowMs())}`,
    },
  ];
  const restCount = blockedKeyCount - blockedKeys.length;
  return (
    <Section title="Blocked keys">
      {blockedKeys.length > 0 ? (
        <Table
          label="Blocked keys"
          columns={columns}
          rows={blockedKeys}
          keyOf={({ partition, offset }) => `${partition}/${offset}`}
          isWide
        />
      ) : (
        <Empty title="No key is blocked">
          A key is listed while its oldest record keeps failing.
        </Empty>
      )}
      {restCount > 0 && (
        <p class="muted">And {plural(restCount, "other key")}, with fewer records behind.</p>
      )}
    </Section>
  );
}

function DeadLetters({ subscription, onRedriven }: Props & { onRedriven: () => void }) {
  const { api, rights } = useSession();
  const { name, dead, deadLetter } = subscription;
  const [isAsking, setAsking] = useState(false);
  if (deadLetter === null) return null;
  const actions = dead > 0 && rights.may("admin", "group", name) && (
    <button onClick={() => setAsking(true)}>Redrive…</button>
  );
  return (
    <Section title="Dead letters">
      <Notice
        tone={dead > 0 ? "warning" : "good"}
        title={plural(dead, "dead letter")}
        actions={actions}
      >
        Read them in <TopicLink name={deadLetter} />, which also keeps those that were redriven.
      </Notice>
      {isAsking && (
        <ConfirmDialog
          title={`Redrive ${plural(dead, "dead letter")}?`}
          label="Redrive"
          look="primary"
          onConfirm={() => api.redrive(name, {}).then(onRedriven)}
          onClose={() => setAsking(false)}
        >
          <p>
            They go back to <strong>{name}</strong> alone, from attempt 1. Each comes after any
            newer records with its key.
          </p>
        </ConfirmDialog>
      )}
    </Section>
  );
}

function Settings({ subscription }: Props) {
  const { topic, ordering, leaseMs, maxAttempts, backoff, deadLetter, managedBy } = subscription;
  return (
    <Section title="Settings">
      <Facts
        look="list"
        facts={{
          Topic: <TopicLink name={topic} />,
          Order: ordering === "key" ? "One record of a key at a time" : "None",
          Lease: formatDuration(leaseMs),
          Attempts: deadLetter === null ? "Without end" : maxAttempts,
          Backoff: `${formatDuration(backoff.firstMs)} to ${formatDuration(backoff.mostMs)}`,
          "Managed by": managedBy,
        }}
      />
    </Section>
  );
}
