/** What the design promises, and the conditions that those promises rest on. */
export type Rule =
  | "nothing is lost"
  | "nothing is changed"
  | "nothing is reordered"
  | "a key keeps its order"
  | "nothing is duplicated"
  | "nothing is skipped silently"
  | "an offset names one record"
  | "a refusal writes nothing"
  | "a gap is real"
  | "a truncation holds"
  | "latest never goes back"
  | "in-sync replicas hold all that is committed"
  | "elections are clean"
  | "the partition item is sound"
  | "the manifest is sound"
  | "no committed offset goes back"
  | "every record is handled"
  | "a zombie cannot commit"
  | "an acknowledged record never comes again"
  | "a lease holds"
  | "attempts are counted"
  | "nothing comes before it is due"
  | "a record is dead-lettered once"
  | "a blocked key holds up no other"
  | "a redrive gives back its own letters, once"
  | "a seek holds"
  | "a record dies only alone"
  | "concurrency is bounded"
  | "a transaction is all or nothing"
  | "nothing aborted is read"
  | "only a harmed replica is damaged"
  | "a light user is served"
  | "memory is bounded"
  | "append times are true"
  | "a revoked key is refused"
  | "one sick machine hurts no other"
  | "errors are expected ones"
  | "the cluster converges";

export class Violation extends Error {
  override readonly name = "Violation";

  constructor(
    readonly rule: Rule,
    evidence: string,
  ) {
    super(`${rule}: ${evidence}`);
  }
}

/** The evidence is lazy, because most checks run thousands of times and pass. */
export function demand(holds: unknown, rule: Rule, evidence: () => string): asserts holds {
  if (!holds) throw new Violation(rule, evidence());
}
