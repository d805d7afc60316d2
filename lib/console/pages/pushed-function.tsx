import type { InvocationStatus, SubscriptionDescription } from "#core/protocol/subscriptions.ts";
import { formatCount, formatTime } from "../model/format.ts";
import { Facts, Section } from "../ui/page.tsx";
import { type Column, Table } from "../ui/table.tsx";

const ERROR_COLUMNS: Column<InvocationStatus["errors"][number]>[] = [
  { heading: "Last seen", look: "key", cell: ({ at }) => formatTime(at) },
  { heading: "Error", look: "fill code", cell: ({ message }) => <bdi>{message}</bdi> },
];

export function PushedFunction({ subscription }: { subscription: SubscriptionDescription }) {
  const { push, invocations } = subscription;
  if (!push || !invocations) return null;
  const { open, limit, errors } = invocations;
  return (
    <Section title="Function">
      <Facts
        look="list"
        facts={{
          Lambda: <bdi>{push.lambda}</bdi>,
          Concurrency: `${formatCount(open)} open, ${formatCount(limit)} allowed now, at most ${formatCount(push.concurrency)}`,
          "Records in an event": `Up to ${formatCount(push.maxRecords)}`,
        }}
      />
      {errors.length > 0 && (
        <Table
          label="Last errors"
          columns={ERROR_COLUMNS}
          rows={errors}
          keyOf={({ message }) => message}
          isWide
        />
      )}
    </Section>
  );
}
