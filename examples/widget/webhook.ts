// A validating webhook that refuses Widgets whose colour is not in the palette. Like the controller, it knows nothing of
// workspaces. WEBHOOK_CERT_DIR has its tls.crt and tls.key, and WEBHOOK_PORT is its port on loopback.
import { readFileSync } from 'node:fs';
import { createServer } from 'node:https';
import { join } from 'node:path';
import { json } from 'node:stream/consumers';

interface Review {
  request: { uid: string; namespace: string; name: string; object: { spec: { colour: string } } };
}

const palette = ['red', 'orange', 'yellow', 'green', 'blue', 'purple'];

function answer({ request: { uid, namespace, name, object } }: Review): object {
  const { colour } = object.spec;
  const message = `${namespace}/${name} cannot be ${colour}. Choose from ${palette.join(', ')}`;
  const response = palette.includes(colour) ? { uid, allowed: true } : { uid, allowed: false, status: { message } };
  return { apiVersion: 'admission.k8s.io/v1', kind: 'AdmissionReview', response };
}

const { WEBHOOK_CERT_DIR: folder = '.', WEBHOOK_PORT: port = '9443' } = process.env;
const [cert, key] = ['tls.crt', 'tls.key'].map((file) => readFileSync(join(folder, file)));

createServer({ cert, key }, (request, response) => {
  json(request)
    .then((review) =>
      response.setHeader('content-type', 'application/json').end(JSON.stringify(answer(review as Review))),
    )
    .catch(() => response.writeHead(400).end());
}).listen(Number(port), '127.0.0.1');
