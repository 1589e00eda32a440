/** The published JSON Schema of the config file, and the reference page that is made from it. */
import { flagOf, jsonSchema, type SettingInfo, variableOf } from './schema.ts';

/** Unlike the settings as a whole, a file may leave out any key, and may name its schema. */
export function publishedSchema(): SettingInfo {
  const { required: _inSomeLayer, properties, ...rest } = jsonSchema();
  const $schema = { type: 'string', description: 'Tells editors where this schema is.' };
  const schema = { ...rest, title: 'wildgate config file', properties: { $schema, ...properties } };
  // Strict validators refuse a keyword that they do not know.
  return JSON.parse(
    JSON.stringify(schema, (key, value: unknown) => (key === 'isPath' ? undefined : value)),
  ) as SettingInfo;
}

const introduction = `<!-- Made from config/schema.ts by \`npm run docs:config\`. Do not edit. -->
# Configuration

Each setting has one name: \`stateDir\` in the config file is \`--state-dir\` on the command line and \`WILDGATE_STATE_DIR\` in
the environment. A flag wins over a variable, and a variable over the file. The winner replaces the whole value, also of
a map. Only \`kubeconfig\` is required, and \`KUBECONFIG\` stands in for it.

Name the file with \`--config\` or \`WILDGATE_CONFIG\`. It is YAML or JSON, in UTF-8 or in UTF-16 with a byte order mark.
[\`config.schema.json\`](../config.schema.json), which is also in the npm package, gives editors completion and checks:

\`\`\`yaml
# yaml-language-server: $schema=node_modules/wildgate/config.schema.json
kubeconfig: fleet.kubeconfig
manageFleet: true
workspaces:
  arn:aws:eks:eu-west-1:123456789012:cluster/prod:
    id: prod
\`\`\`

- A relative path counts from the config file's folder, or from the working folder in a flag or a variable. \`~/\` is your
  home folder.
- In a flag or a variable, a list is separated by commas, and a map is YAML: \`--flat '{profiles: [cert-manager]}'\`.
- A mistake stops the command with the file, the line, the key and the nearest valid key. So does a \`WILDGATE_*\` variable
  that is within two characters of a real one.
- Of several kubeconfig files, the first to define a name wins. One that is missing is a warning, and is read once it
  appears. A key under \`workspaces\` that names no context is a warning too, because contexts can be added at run time.`;

export function referencePage(): string {
  const settings = Object.entries(jsonSchema().properties ?? {});
  const all = table(
    ['Key, flag and variable', 'Type', 'Default', 'Meaning'],
    settings.map(([key, info]) => [[key, flagOf(key), variableOf(key)].map(code).join('<br>'), ...cells(info)]),
  );
  const sections = settings.flatMap(([key, info]) => {
    const rows = fieldsOf(key, info);
    return rows.length > 0 ? [`## ${key}`, info.description, table(['Key', 'Type', 'Default', 'Meaning'], rows)] : [];
  });
  return `${[introduction, '## Settings', all, ...sections].join('\n\n')}\n`;
}

/** A row for each key at any depth below `path`. */
function fieldsOf(path: string, { properties = {}, required, items, additionalProperties }: SettingInfo): string[][] {
  if (items) return fieldsOf(`${path}[]`, items);
  if (typeof additionalProperties === 'object') return fieldsOf(`${path}.<name>`, additionalProperties);
  return Object.entries(properties).flatMap(([key, info]) => [
    [code(`${path}.${key}`), ...cells(info, required?.includes(key))],
    ...fieldsOf(`${path}.${key}`, info),
  ]);
}

function cells(info: SettingInfo, isRequired = false): string[] {
  const fallback = info.default === undefined || info.type === 'object' ? '' : code(JSON.stringify(info.default));
  return [typeOf(info), isRequired ? 'required' : fallback, info.description?.replace(/[<*|]/g, '\\$&') ?? ''];
}

function typeOf({ type = 'any', enum: choices, isPath, items, additionalProperties }: SettingInfo): string {
  if (choices) return choices.map(code).join(', ');
  if (items) return `list of ${typeOf(items)}`;
  if (typeof additionalProperties === 'object') return `map of ${typeOf(additionalProperties)}`;
  return isPath ? 'path' : type;
}

const code = (text: string): string => `\`${text}\``;

const table = (head: string[], rows: string[][]): string =>
  [head, head.map(() => '---'), ...rows].map((row) => `| ${row.join(' | ')} |`).join('\n');
