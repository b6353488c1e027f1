// Lets helpers register cleanup with the test that called them, also where tests run concurrently.
import { AsyncLocalStorage } from 'node:async_hooks';
import { aroundEach } from 'vitest';

const currentTest = new AsyncLocalStorage();

aroundEach((runTest, context) => currentTest.run(context, runTest));

export const addCleanup = (cleanUp) => currentTest.getStore().onTestFinished(cleanUp);
