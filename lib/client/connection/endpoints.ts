import type { ConnectionDetails } from "#core/protocol/cluster.ts";
import { closedError } from "../errors.ts";
import type { Platform, Settings } from "../options.ts";
import { Endpoint } from "./endpoint.ts";

/** The servers that the client may call. Any of them serves any request. */
export class Endpoints {
  /** Whether brokers are called at their own addresses. */
  direct: boolean;
  private known: Endpoint[] = [];
  /** Replaced while they still had requests under way, perhaps. */
  private dropped: Endpoint[] = [];

  /** Of the brokers in the client's own zone. */
  private nearUrls: readonly string[] = [];
  private homeUrl: string | undefined;

  constructor(
    private readonly settings: Pick<Settings, "urls" | "direct" | "zone" | "hasAuthority">,
    private readonly platform: Pick<Platform, "clock" | "random" | "transport">,
  ) {
    this.direct = settings.direct ?? false;
    this.use(settings.urls);
  }

  /** Takes every broker in the cluster. */
  setBrokers({ brokers, privateUrl }: ConnectionDetails): void {
    const urls = brokers.map(({ url }) => this.addressOf(url));
    const near = urls.filter((_, index) => brokers[index]?.zone === this.settings.zone);
    this.nearUrls = near;
    // Clients spread over them by chance, and each stays with its own.
    if (near.length > 0 && !near.includes(this.homeUrl ?? "")) {
      this.homeUrl = near[Math.floor(this.platform.random.fraction() * near.length)];
    }
    const ownUrls = privateUrl ? [...urls, new URL(privateUrl).origin] : urls;
    if (this.allowsDirect(ownUrls)) this.use([...this.settings.urls, ...urls]);
  }

  addBrokers(given: readonly string[]): void {
    const urls = given.map((url) => this.addressOf(url));
    if (this.allowsDirect(urls)) this.use([...this.known.map(({ url }) => url), ...urls]);
  }

  /** A broker that also takes plain HTTP names that, and a client that can trust it must not follow. */
  addressOf(brokerUrl: string): string {
    return this.settings.hasAuthority ? brokerUrl.replace(/^http:/, "https:") : brokerUrl;
  }

  isNear(brokerUrl: string | null | undefined): boolean {
    return !!brokerUrl && this.nearUrls.includes(this.addressOf(brokerUrl));
  }

  /** The preferred server if it seems alive, or else one in this zone. Each failure moves on to another. */
  pick(failures: number, preferredUrl?: string | null): Endpoint {
    const alive = this.known.filter(({ shunned }) => !shunned);
    const candidates = alive.length > 0 ? alive : this.known;
    if (alive.length > 0) {
      for (const endpoint of this.known) if (endpoint.shunned) endpoint.reconsider();
    }
    const wantedUrl = preferredUrl ? this.addressOf(preferredUrl) : this.homeUrl;
    const preferred = candidates.findIndex(({ url }) => url === wantedUrl);
    return candidates[(Math.max(preferred, 0) + failures) % candidates.length] as Endpoint;
  }

  close(): void {
    for (const endpoint of [...this.known, ...this.dropped]) endpoint.failAll(closedError());
  }

  private allowsDirect(brokerUrls: readonly string[]): boolean {
    const { direct, urls } = this.settings;
    return (this.direct ||= direct ?? urls.some((url) => brokerUrls.includes(url)));
  }

  private use(urls: readonly string[]): void {
    const before = this.known;
    this.known = [...new Set(urls)].map(
      (url) =>
        before.find((endpoint) => endpoint.url === url) ??
        new Endpoint(url, this.platform, () => this.known.length > 1),
    );
    this.dropped = [...this.dropped, ...before].filter(
      (endpoint) => endpoint.busy && !this.known.includes(endpoint),
    );
  }
}
