// Builds the image that `--runtime kubernetes` uses by default.
import { buildImage } from '../bench/fleet/runtimes/docker-engine.ts';
import { LOCAL_IMAGE } from '../bench/fleet/runtimes/images.ts';

await buildImage(LOCAL_IMAGE, '');
console.log(`Built ${LOCAL_IMAGE}.`);
