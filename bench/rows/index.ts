import type { Benchmark } from '../benchmark.ts';
import { controllers } from './controllers.ts';
import { list } from './list.ts';

/** In the order in which they run. */
export const benchmarks: readonly Benchmark[] = [list, controllers];
