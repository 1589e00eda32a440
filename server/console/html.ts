/** Markup that is safe to send. Only `html` makes it, so text from anywhere else is always escaped. */
export class Html {
  readonly markup: string;

  constructor(markup: string) {
    this.markup = markup;
  }
}

export type Content = Html | string | number | undefined | false | readonly Content[];

function markupOf(content: Content): string {
  if (content instanceof Html) return content.markup;
  if (typeof content === 'object') return content.map(markupOf).join('');
  return content === undefined || content === false
    ? ''
    : String(content).replace(/[&<>"']/g, (sign) => `&#${sign.charCodeAt(0)};`);
}

export const html = (parts: TemplateStringsArray, ...contents: Content[]): Html =>
  new Html(parts.map((part, index) => part + markupOf(contents[index])).join(''));

const mostRows = 200;

export function table(headings: readonly string[], rows: readonly (readonly Content[])[], whenEmpty: string): Html {
  if (rows.length === 0) return html`<p class="quiet">${whenEmpty}</p>`;
  const body = rows.slice(0, mostRows).map((cells) => html`<tr>${cells.map((cell) => html`<td>${cell}</td>`)}</tr>`);
  const rest = rows.length > mostRows && html`<p class="quiet">and ${rows.length - mostRows} more</p>`;
  return html`<table><tr>${headings.map((heading) => html`<th>${heading}</th>`)}</tr>${body}</table>${rest}`;
}
