/** Leaves the SDK nothing to look up at a stand-in, so that a local cluster cannot touch a real account. */
export function localConfig(endpoint: string | undefined) {
  if (endpoint === undefined) return {};
  return {
    endpoint,
    region: "local",
    credentials: { accessKeyId: "local", secretAccessKey: "local" },
    accountIdEndpointMode: "disabled" as const,
    useDualstackEndpoint: false,
    useFipsEndpoint: false,
  };
}
