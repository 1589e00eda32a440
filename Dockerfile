FROM node:26-bookworm-slim AS build
WORKDIR /build
COPY package.json package-lock.json .npmrc ./
RUN npm ci --ignore-scripts --no-audit --no-fund
COPY tsconfig.json index.ts ./
COPY scripts/bundle-console.js scripts/bundle-examples.js scripts/third-party-notices.js scripts/
COPY auth auth
COPY cli cli
COPY config config
COPY lib lib
COPY routes routes
COPY server server
COPY upstream upstream
COPY views views
COPY workspaces workspaces
COPY examples examples
RUN npm run build \
 && npm prune --omit=dev --ignore-scripts --no-audit --no-fund \
 && chmod +x dist/cli/main.js \
 && mkdir bin state \
 && ln -s ../dist/cli/main.js bin/wildgate

FROM node:26-bookworm-slim
WORKDIR /app
COPY package.json LICENSE ./
COPY --from=build /build/node_modules node_modules
COPY --from=build /build/dist dist
COPY --from=build /build/bin bin
# The only folder that the gateway writes to, so the root file system can be read-only.
COPY --from=build --chown=65532:65532 /build/state /var/lib/wildgate
VOLUME /var/lib/wildgate
ENV PATH=/app/bin:$PATH
ENV WILDGATE_STATE_DIR=/var/lib/wildgate
ENV WILDGATE_LISTEN=:8443
# The user of kcp's image too, which lets the gateway read the kubeconfig that kcp writes.
USER 65532:65532
EXPOSE 8443
# It sends no credential and only asks whether this very container serves, so it need not know the certificate.
HEALTHCHECK --interval=10s --timeout=5s --start-period=20s CMD ["node", "-e", "https.get({host: '127.0.0.1', port: process.env.WILDGATE_LISTEN.split(':').pop(), path: '/readyz', rejectUnauthorized: false}, (answer) => process.exit(answer.statusCode === 200 ? 0 : 1)).on('error', () => process.exit(1))"]
ENTRYPOINT ["wildgate"]
CMD ["serve"]
