/** Whether one bad member or one burst hurts anybody else. */
import { messageOf } from '../../../lib/kube/status.ts';
import type { Bench, Benchmark, Figure } from '../../benchmark.ts';
import { withOwnCleanUp } from '../../clean-up.ts';
import { budgetScenes } from './budget.ts';
import { connectionScenes } from './connections.ts';
import { memberScenes } from './members.ts';
import type { Scene } from './scene.ts';

const scenes: readonly Scene[] = [...budgetScenes, ...connectionScenes, ...memberScenes];

/** A scene that hangs must fail, and not hold up the others for ever. */
const sceneMs = 180_000;

async function play(bench: Bench, scene: Scene): Promise<Figure[]> {
  const late = new Promise<never>((_, reject) => {
    const timer = setTimeout(() => reject(new Error(`It took over ${sceneMs / 1000} s.`)), sceneMs);
    bench.defer(() => clearTimeout(timer));
  });
  try {
    return await Promise.race([scene.run(bench, scene.title), late]);
  } catch (error) {
    throw new Error(`${scene.title}: ${messageOf(error)}`);
  }
}

/** `BENCH_SCENE` picks the scenes whose title holds that text. */
async function run(bench: Bench): Promise<Figure[]> {
  const figures: Figure[] = [];
  for (const scene of scenes.filter(({ title }) => title.includes(process.env.BENCH_SCENE ?? ''))) {
    bench.progress(scene.title);
    figures.push(...(await withOwnCleanUp(bench, (own) => play(own, scene))));
  }
  return figures;
}

export const faults: Benchmark = {
  name: 'faults',
  title: 'Bursts and bad members, under a heap of 256 MB',
  upstream: 'scripted fleet',
  run,
};
