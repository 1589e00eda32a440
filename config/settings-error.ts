/** A mistake in what the operator set up. Its message is all they need, so it is shown without a stack. */
export class SettingsError extends Error {
  override readonly name = 'SettingsError';
}
