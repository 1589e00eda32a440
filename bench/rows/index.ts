import type { Benchmark } from '../benchmark.ts';
import { controllers } from './controllers/index.ts';
import { copy } from './copy.ts';
import { faults } from './faults/index.ts';
import { fleet } from './fleet.ts';
import { get } from './get.ts';
import { largeFleet } from './large-fleet.ts';
import { list } from './list.ts';
import { longList } from './long-list.ts';
import { members } from './members.ts';
import { openWatches } from './open-watches.ts';
import { subtree } from './subtree.ts';
import { system } from './system.ts';
import { watch } from './watch.ts';
import { workers } from './workers.ts';

/** In the order in which they run. */
export const benchmarks: readonly Benchmark[] = [
  get,
  list,
  watch,
  longList,
  copy,
  openWatches,
  members,
  subtree,
  fleet,
  largeFleet,
  faults,
  system,
  controllers,
  workers,
];
