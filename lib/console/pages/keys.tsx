import { useState } from "preact/hooks";
import type { Grant, KeyDescription, Quota } from "#core/protocol/keys.ts";
import { clock } from "../browser/clock.ts";
import { SLOW_REFRESH_MS, useResource } from "../browser/resource.ts";
import { useSession } from "../browser/session.ts";
import { formatSize, formatTime, listSome, plural } from "../model/format.ts";
import { ConfirmDialog } from "../ui/dialog.tsx";
import { Empty, Loaded, Notice } from "../ui/notices.tsx";
import { Badge, Heading } from "../ui/page.tsx";
import { type Column, SearchTable, useNameSearch } from "../ui/table.tsx";
import { NewKeyDialog } from "./new-key.tsx";

export function KeysPage() {
  const { api, caller } = useSession();
  const keys = useResource(api.keys, [], SLOW_REFRESH_MS);
  const [isCreating, setCreating] = useState(false);
  const [doomed, setDoomed] = useState<KeyDescription>();
  return (
    <>
      <Heading title="Keys">
        <button class="primary" onClick={() => setCreating(true)}>
          New key
        </button>
      </Heading>
      {caller.id === null && (
        <Notice tone="info" title="This cluster asks for no key">
          Keys are stored, but not checked until it is started with <code>--auth</code>.
        </Notice>
      )}
      <Loaded resource={keys}>
        {(all) =>
          all.length > 0 ? (
            <KeyTable all={all} onRevoke={setDoomed} />
          ) : (
            <Empty title="No keys yet">
              Give each application a key of its own, with only the grants that it needs.
            </Empty>
          )
        }
      </Loaded>
      {isCreating && <NewKeyDialog onChanged={keys.reload} onClose={() => setCreating(false)} />}
      {doomed && (
        <ConfirmDialog
          title={`Revoke ${doomed.name}?`}
          label="Revoke key"
          onConfirm={() => api.revokeKey(doomed.id).then(keys.reload)}
          onClose={() => setDoomed(undefined)}
        >
          <p>
            Whatever uses the key <code>{doomed.id}</code> is refused within 30 seconds. This cannot
            be undone.
          </p>
          {doomed.id === caller.id && (
            <Notice tone="danger">
              You are signed in with this key. Make sure that you hold another.
            </Notice>
          )}
        </ConfirmDialog>
      )}
    </>
  );
}

function KeyTable({
  all,
  onRevoke,
}: {
  all: readonly KeyDescription[];
  onRevoke: (key: KeyDescription) => void;
}) {
  const { caller } = useSession();
  const found = useNameSearch(all.toSorted((one, other) => one.name.localeCompare(other.name)));
  const toMinute = (atMs: number) => formatTime(atMs).slice(0, 16);
  const columns: Column<KeyDescription>[] = [
    {
      heading: "Name",
      look: "fill",
      cell: ({ id, name, expiresAt, role }) => (
        <>
          <div class="row">
            <strong>{name}</strong>
            {id === caller.id && <Badge tone="info">Yours</Badge>}
            {(expiresAt ?? Infinity) <= clock.nowMs() && <Badge tone="danger">Expired</Badge>}
          </div>
          <div class="muted code">{id}</div>
          {role && <div class="muted code">{role}</div>}
        </>
      ),
    },
    {
      heading: "Grants",
      look: "fill",
      cell: ({ grants, quota }) => (
        <>
          {grants.map((grant) => (
            <div>
              <Badge>{grant.action}</Badge>
              {scopeOf(grant)}
            </div>
          ))}
          {quota && <div class="muted">{limitsOf(quota)}</div>}
        </>
      ),
    },
    { heading: "Created", look: "optional", cell: ({ createdAt }) => toMinute(createdAt) },
    {
      heading: "Expires",
      look: "optional",
      cell: ({ expiresAt }) => (expiresAt === null ? "never" : toMinute(expiresAt)),
    },
    {
      heading: "Action",
      cell: (key) => (
        <button class="small" aria-label={`Revoke ${key.name}`} onClick={() => onRevoke(key)}>
          Revoke…
        </button>
      ),
    },
  ];
  return (
    <SearchTable noun="key" found={found} label="Keys" columns={columns} keyOf={({ id }) => id} />
  );
}

function scopeOf({ action, topics = [], groups = [] }: Grant): string {
  if (action === "cluster") return "everything";
  const lists = Object.entries({ topics, groups }).filter(([, names]) => names.length > 0);
  return (
    lists.map(([kind, names]) => `${kind} ${listSome(names, Infinity)}`).join("; ") || "nothing"
  );
}

function limitsOf({ writeBytesPerSecond, readBytesPerSecond, requestsPerSecond }: Quota): string {
  const limits = [
    writeBytesPerSecond && `${formatSize(writeBytesPerSecond)} written`,
    readBytesPerSecond && `${formatSize(readBytesPerSecond)} read`,
    requestsPerSecond && plural(requestsPerSecond, "request"),
  ];
  return `Quota a second: ${limits.filter(Boolean).join(", ") || "no limit"}`;
}
