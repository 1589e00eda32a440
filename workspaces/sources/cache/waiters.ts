/** Lets an event wake only the watches that can select its object. A kubelet alone has one watch for each Secret that it mounts. */

export interface Waiter {
  /** From `topicOf`. */
  readonly topic: string;
  /** No step before this one concerned it. */
  wake(firstStep: number): void;
}

/** Names the objects of one namespace, of one name, of both, or all. */
export const topicOf = (namespace = '', name = ''): string => `${namespace}/${name}`;

const allObjects = topicOf();

export class Waiters {
  readonly #byTopic = new Map<string, Set<Waiter>>();

  add(waiter: Waiter): void {
    const { topic } = waiter;
    this.#byTopic.set(topic, (this.#byTopic.get(topic) ?? new Set<Waiter>()).add(waiter));
  }

  delete(waiter: Waiter): void {
    const waiters = this.#byTopic.get(waiter.topic);
    if (waiters?.delete(waiter) && waiters.size === 0) this.#byTopic.delete(waiter.topic);
  }

  wakeFor(objects: readonly { namespace: string; name: string }[], firstStep: number): void {
    this.#wake(allObjects, firstStep);
    if (this.#byTopic.size === 0) return;
    for (const { namespace, name } of objects) {
      for (const topic of [topicOf(namespace), topicOf('', name), topicOf(namespace, name)])
        this.#wake(topic, firstStep);
    }
  }

  wakeAll(firstStep: number): void {
    for (const topic of this.#byTopic.keys()) this.#wake(topic, firstStep);
  }

  #wake(topic: string, firstStep: number): void {
    const waiters = this.#byTopic.get(topic);
    this.#byTopic.delete(topic);
    for (const waiter of waiters ?? []) waiter.wake(firstStep);
  }
}
