/** A mistake in the operator's configuration. The commands print its message without a stack trace. */
export class SettingsError extends Error {
  override readonly name = 'SettingsError';
}
