export { Millrace } from "./millrace.ts";
export type { MillraceDomain, MillraceProps } from "./props.ts";
export type { GrantOptions } from "./keyring.ts";
export type { MillraceSubscription, PushOptions, SubscriptionOptions } from "./subscription.ts";
export type { ConsumeOptions, MillraceTopic, TopicOptions } from "./topic.ts";
