/** A text file's content, without its byte order mark and with LF line ends. Windows PowerShell's `>` writes UTF-16. */
export function decodeText(bytes: Buffer): string {
  const mark = bytes.length >= 2 ? bytes.readUInt16BE() : 0;
  return new TextDecoder(mark === 0xfffe ? 'utf-16le' : mark === 0xfeff ? 'utf-16be' : 'utf-8')
    .decode(bytes)
    .replace(/\r\n?/g, '\n');
}
