# The reference servers and the load generator. `npm run image` builds it; the context holds dist/programs.
ARG NODE_IMAGE=node:26.15.1-slim
FROM ${NODE_IMAGE}
ARG OWNER=""
LABEL mcpscale.owner=${OWNER}
COPY programs /app
USER 1000
ENV HOST=0.0.0.0 PORT=3000
ENTRYPOINT ["node"]
CMD ["/app/server.mjs"]
