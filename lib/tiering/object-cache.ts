import { LRUCache } from "lru-cache";

/** Objects never change, so what is cached never goes stale. Loads under way are shared. */
export class ObjectCache<T extends object> {
  private readonly cache: LRUCache<string, T>;
  private readonly loading = new Map<string, Promise<T>>();

  constructor(maxSize: number, sizeOf: (value: T) => number) {
    // One that is too large for the cache takes all of it, rather than being loaded for each read.
    const sizeCalculation = (value: T) => Math.min(sizeOf(value), maxSize);
    this.cache = new LRUCache<string, T>({ maxSize, sizeCalculation });
  }

  set(key: string, value: T): void {
    this.cache.set(key, value);
  }

  delete(key: string): void {
    this.cache.delete(key);
  }

  async get(key: string, load: () => Promise<T>): Promise<T> {
    const known = this.cache.get(key) ?? this.loading.get(key);
    if (known) return known;
    const loading = load();
    this.loading.set(key, loading);
    try {
      const value = await loading;
      this.cache.set(key, value);
      return value;
    } finally {
      this.loading.delete(key);
    }
  }
}
