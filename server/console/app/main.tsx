/** The console's script, which runs in the browser. Preact sets all data as text, and changes only what has changed. */
import { render } from 'preact';
import { App } from './app.tsx';

render(<App />, document.body);
