// Writes the config file's JSON Schema and its reference page, from the build. `npm run docs:config` runs it.
import { writeFileSync } from 'node:fs';

const { publishedSchema, referencePage } = await import('../dist/config/reference.js');

writeFileSync(new URL('../config.schema.json', import.meta.url), JSON.stringify(publishedSchema(), null, 2));
writeFileSync(new URL('../docs/configuration.md', import.meta.url), referencePage());
