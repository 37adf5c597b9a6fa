# The full image has the compiler that better-sqlite3 needs where it has no prebuilt binary.
FROM node:24-bookworm AS build
WORKDIR /app
COPY . .
RUN npm ci && npm prune --omit=dev --ignore-scripts

FROM node:24-bookworm-slim
COPY --from=build /app/package.json /app/
COPY --from=build /app/node_modules /app/node_modules
COPY --from=build /app/dist /app/dist
RUN install -d -o node -g node /data /config
USER node
# Mount partyline.yaml and tool modules here.
WORKDIR /config
# Only the container's own loopback would reach the default hosts. Publish ports to 127.0.0.1.
ENV NODE_ENV=production \
    PARTYLINE_DATA_DIR=/data \
    PARTYLINE_HOST=0.0.0.0 \
    PARTYLINE_WEBHOOK_HOST=0.0.0.0
VOLUME /data
EXPOSE 8787 8788
HEALTHCHECK --start-period=30s CMD ["node", "-e", "fetch(`http://127.0.0.1:${process.env.PARTYLINE_PORT || 8787}/healthz`).then((answer) => process.exit(answer.ok ? 0 : 1))"]
ENTRYPOINT ["node", "/app/dist/cli.js"]
CMD ["start"]
