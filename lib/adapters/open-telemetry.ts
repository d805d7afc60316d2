import { createRequire } from "node:module";

/** The optional peer `@opentelemetry/api`, if it is installed. A bundle cannot look for it. */
export function installedOpenTelemetry(): object | undefined {
  try {
    return createRequire(import.meta.url)("@opentelemetry/api") as object;
  } catch {
    return undefined;
  }
}
