import type { VNode } from 'preact';
import { linkTo } from './address.ts';
import { number } from './format.ts';
import { Badge, Empty, Pager, Search, Section, Table, type TabProps } from './parts.tsx';

export const Exports = ({ content, address }: TabProps<'exports'>): VNode => (
  <Section title="Exports" note="Open one for each tenant's binding and grant, and for the doctor's findings.">
    <div class="filters">
      <Search address={address} hint="Name, workspace or resource" />
    </div>
    {content.notes.map((note) => (
      <p class="notice">{note}</p>
    ))}
    {content.total > 0 ? (
      <Table label="Exports" headings={['Export', 'Workspace', 'Tenants', 'Resources', 'Claims']}>
        {content.rows.map(({ path, name, home, tenants, resources, claims }) => (
          <tr key={path}>
            <th scope="row">
              <a href={linkTo('export', { path })}>{name}</a>
            </th>
            <td>{home}</td>
            <td>{tenants === undefined ? <Badge tone="plain">No client uses it</Badge> : number(tenants)}</td>
            <td>{resources.join(', ') || 'none'}</td>
            <td>{claims.join(', ') || 'none'}</td>
          </tr>
        ))}
      </Table>
    ) : (
      <Empty>{address.parameters.search ? 'No export matches.' : 'There is no export that this caller may see.'}</Empty>
    )}
    <Pager paged={content} address={address} />
  </Section>
);
