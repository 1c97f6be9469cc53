/** Names stored bytes. They never change, and one record or task owns them. */
export interface Payload {
  id: string;
  size: number;
  /** The bytes themselves, one character for each, if they are few and have no chunks. */
  inline?: string;
}
