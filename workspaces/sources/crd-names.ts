export class CrdNames {
  readonly size = 0;
}
