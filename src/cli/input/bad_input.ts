/** The file as a whole cannot be used, so reading stops. */
export class BadFile extends Error {}

/** One row cannot be used. Reading goes on, so that every bad row is named in one run. */
export class BadRow extends Error {
  constructor(message: string, readonly column?: string) {
    super(message);
  }
}
