import { readFile } from 'node:fs/promises';
import { fileURLToPath } from 'node:url';
import { parse } from 'yaml';

export const deployFile = (name: string) => fileURLToPath(import.meta.resolve(`#package/deploy/${name}`));
export const readDeployed = async (name: string) => parse(await readFile(deployFile(name), 'utf8'));

export const alerts: { alert: string; expr: string }[] = (await readDeployed('monitoring/alerts.yaml')).groups[0].rules;

const { panels }: { panels: { targets?: { expr: string }[] }[] } = await readDeployed('monitoring/dashboard.json');

/** The dashboard's queries, with its variables filled in as Grafana would. */
export const dashboardQueries = panels
  .flatMap(({ targets = [] }) => targets)
  .map(({ expr }) => expr.replaceAll('$instance', '.*').replaceAll('$__rate_interval', '1m'));
