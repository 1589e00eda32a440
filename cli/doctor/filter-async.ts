/** Like `Array.filter`, with an asynchronous test that runs on all items concurrently. */
export async function filterAsync<T>(
  items: readonly T[],
  test: (item: T) => Promise<boolean | undefined>,
): Promise<T[]> {
  const results = await Promise.all(items.map(test));
  return items.filter((_, index) => results[index]);
}
