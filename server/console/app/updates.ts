/** Asks the gateway for updates, for as long as the page can be seen. */
import { useEffect, useState } from 'preact/hooks';
import { dataPath, type TabName, type Update } from '../data/shapes.ts';
import type { Address, Parameters } from './address.ts';

const intervalMs = 2000;
/** An update that takes longer than this makes the page out of date. */
const lateMs = 3000;
const giveUpMs = 30_000;

export async function ask<Answer>(path: string, parameters: Parameters, signal?: AbortSignal): Promise<Answer> {
  const session = new URLSearchParams(location.search).get('session');
  const query = new URLSearchParams({ ...parameters, ...(session && { session }) });
  const response = await fetch(`${path}?${query}`, { signal }).catch(() => undefined);
  if (!response) throw new Error('The gateway cannot be reached.');
  // The gateway then serves the page that says how to get a new link.
  if (response.status === 401) location.reload();
  const body: unknown = await response.json().catch(() => undefined);
  if (response.ok && body) return body as Answer;
  throw new Error((body as { message?: string } | undefined)?.message ?? `The gateway answered ${response.status}.`);
}

export const messageOf = (error: unknown): string => (error instanceof Error ? error.message : String(error));

export interface Updates {
  /** The latest, which may be for the tab before. `subject` is the export that it is about, if any. */
  latest?: Update & { tab: TabName; subject?: string; receivedAt: number };
  /** Why there is no newer one. */
  trouble?: string;
}

export function useUpdates({ tab, parameters }: Address, isPaused: boolean): Updates {
  const [updates, setUpdates] = useState<Updates>({});
  const isVisible = useVisibility();
  useEffect(() => {
    if (!isVisible) return undefined;
    const stopped = new AbortController();
    let next: number | undefined;
    const report = (trouble: string): void => {
      if (!stopped.signal.aborted) setUpdates(({ latest }) => ({ latest, trouble }));
    };
    async function update(): Promise<void> {
      const late = setTimeout(() => report('The gateway has not answered yet.'), lateMs);
      try {
        const signal = AbortSignal.any([stopped.signal, AbortSignal.timeout(giveUpMs)]);
        const answer = await ask<Update>(dataPath, { ...parameters, tab }, signal);
        if (!stopped.signal.aborted)
          setUpdates({ latest: { ...answer, tab, subject: parameters.path, receivedAt: Date.now() } });
      } catch (error) {
        report(messageOf(error));
      }
      clearTimeout(late);
      if (!stopped.signal.aborted && !isPaused) next = setTimeout(() => void update(), intervalMs);
    }
    // Typing in a search field asks once, and not for each key.
    next = setTimeout(() => void update(), parameters.search ? 150 : 0);
    return () => {
      stopped.abort();
      clearTimeout(next);
    };
  }, [tab, JSON.stringify(parameters), isVisible, isPaused]);
  return updates;
}

function useVisibility(): boolean {
  const [isVisible, setVisible] = useState(!document.hidden);
  useEffect(() => {
    const follow = (): void => setVisible(!document.hidden);
    document.addEventListener('visibilitychange', follow);
    return () => document.removeEventListener('visibilitychange', follow);
  }, []);
  return isVisible;
}
