import { once } from 'node:events';
import type { ClientRequest } from 'node:http';
import { request } from 'node:https';
import { json } from 'node:stream/consumers';
import type { Answer, Client } from '../support/client.ts';

export const PROTOCOLS = ['websocket', 'SPDY/3.1'];

export function askToUpgrade({ target: { url, ca, token } }: Client, protocol: string, path: string): ClientRequest {
  const method = protocol === 'websocket' ? 'GET' : 'POST';
  const webSocket = { 'sec-websocket-version': '13', 'sec-websocket-key': Buffer.alloc(16).toString('base64') };
  const headers = { authorization: `Bearer ${token}`, connection: 'Upgrade', upgrade: protocol, ...webSocket };
  return request(url + path, { method, ca, headers, agent: false }).end();
}

/** Asks for an upgrade that must be declined, and resolves once the connection is closed. */
export async function declined(client: Client, protocol: string, path: string): Promise<Answer<unknown>> {
  const [response] = await once(askToUpgrade(client, protocol, path), 'response');
  const [body] = await Promise.all([json(response), once(response.socket, 'close')]);
  return { status: response.statusCode, headers: response.headers, body };
}
