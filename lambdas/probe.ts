/** What `millrace doctor` pushes to. That it was invoked is all that there is to find out. */
export const handler = (): Promise<void> => Promise.resolve();
