import type { VNode } from 'preact';
import type { ResourceGrant, TenantRow } from '../data/shapes.ts';
import { Doctor } from './doctor.tsx';
import { Health, MemberName, UnsyncedNotice } from './members.tsx';
import { Badge, Empty, Pager, Search, Section, Table, type TabProps } from './parts.tsx';

export function Export({ content, summary, address }: TabProps<'export'>): VNode {
  const { name, home, path } = content.export;
  return (
    <>
      <Section
        title={`Export ${name}`}
        note={
          <>
            Defined in {home}, and served at <code>{path}</code>.
          </>
        }
      >
        <Doctor key={path} path={path} />
      </Section>
      <Section title="Tenants" note="The effective grant is what the gateway lets a controller do there now.">
        <div class="filters">
          <Search address={address} hint="Name, label, shard or health" />
        </div>
        <UnsyncedNotice unsynced={content.unsynced} />
        {content.total > 0 ? (
          <Table label="Tenants" headings={['Tenant', 'Health', 'Binding', 'Effective grant']}>
            {content.rows.map((tenant) => (
              <Tenant key={tenant.id} tenant={tenant} now={summary.now} />
            ))}
          </Table>
        ) : (
          <Empty>
            {address.parameters.search ? 'No tenant matches.' : 'No workspace is bound. The doctor can say why.'}
          </Empty>
        )}
        <Pager paged={content} address={address} />
      </Section>
    </>
  );
}

function Tenant({ tenant, now }: { tenant: TenantRow; now: number }): VNode {
  const isPlain = ({ extent, unknownVerbs }: ResourceGrant): boolean => extent === 'full' && unknownVerbs.length === 0;
  const plain = tenant.grants.filter(isPlain);
  return (
    <tr>
      <MemberName member={tenant} />
      <td>
        <Health health={tenant.health} now={now} />
      </td>
      <td>
        {tenant.bindings.join(', ')}
        <div class={tenant.isBound ? 'quiet' : undefined}>
          {tenant.isBound ? 'Bound' : <Badge tone="warn">Not bound</Badge>}
        </div>
      </td>
      <td class="main">
        <ul class="grants">
          {tenant.grants
            .filter((grant) => !isPlain(grant))
            .map((grant) => (
              <Grant key={grant.resource} grant={grant} />
            ))}
          {plain.length > 0 && (
            <li>
              <Badge tone="good">Full</Badge> <div>{plain.map(({ resource }) => resource).join(', ')}</div>
            </li>
          )}
        </ul>
      </td>
    </tr>
  );
}

const extents = {
  full: { tone: 'good', text: 'Full' },
  part: { tone: 'warn', text: 'Partial' },
  none: { tone: 'bad', text: 'None' },
} as const;

const Grant = ({ grant: { resource, extent, rules, why, unknownVerbs } }: { grant: ResourceGrant }): VNode => (
  <li>
    <Badge tone={extents[extent].tone}>{extents[extent].text}</Badge>{' '}
    <div>
      {resource}
      {rules.length > 0 && ': '}
      {rules
        .map(
          ({ verbs, limits }) => verbs.join(', ') + (limits.length > 0 ? `, on objects ${limits.join(' and ')}` : ''),
        )
        .join('; ')}
      {why && <div class="quiet">{why}</div>}
      {unknownVerbs.length > 0 && (
        <div class="quiet">
          {unknownVerbs.length === 1 ? 'An unknown verb grants' : 'Unknown verbs grant'} nothing:{' '}
          <code>{unknownVerbs.join(', ')}</code>
        </div>
      )}
    </div>
  </li>
);
