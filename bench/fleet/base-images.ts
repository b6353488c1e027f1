const PINNED_IMAGES = { node: 'node:26.15.1-slim', nginx: 'nginx:1.30.9', haproxy: 'haproxy:3.4.11', redis: 'redis:8.12.2' };
/** A mirror of Docker Hub. It is read once, since it is removed from the environment before testcontainers loads. */
const HUB_PREFIX = process.env.TESTCONTAINERS_HUB_IMAGE_NAME_PREFIX?.replace(/(?<=[^/])$/, '/') ?? '';

export const getBaseImage = (name: keyof typeof PINNED_IMAGES): string =>
  process.env[`MCPSCALE_${name.toUpperCase()}_IMAGE`] ?? HUB_PREFIX + PINNED_IMAGES[name];
