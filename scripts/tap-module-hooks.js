const TAP_HOOK = /^--import=.*\/@tapjs\//;

/**
 * Makes a test file that tap is about to spawn run without tap's module hooks, which coverage and `t.mockImport` need.
 * They cost most of a second of CPU in the test's process, and again in every Node process that the test starts.
 * tap has no setting for this, and moves a hook that is missing from the arguments to NODE_OPTIONS, so `env` resets that.
 */
export function removeModuleHooks(spawn) {
  const args = spawn.args.filter((arg) => !TAP_HOOK.test(arg));
  spawn.args = [`NODE_OPTIONS=${spawn.env.NODE_OPTIONS ?? ''}`, spawn.command, ...args];
  spawn.command = 'env';
}
