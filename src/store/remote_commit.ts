// A commit in the KV Connect protocol, which is described in denokv's proto/kv-connect.md. Deno's npm
// client can encode one too, but it takes longer over that than the sidecar does over a whole submit.
import { Buffer } from "node:buffer";
import { Serializer } from "node:v8";
import { PbfReader, PbfWriter } from "pbf";
import type { Check, Stored } from "./change.ts";
import { type Key, sizeOfKey } from "./keys.ts";
import type { Atomic } from "./open_kv.ts";

/** The numbers of the protocol's fields and values. */
const WRITE = { check: 1, mutation: 2 };
const CHECK = { key: 1, versionstamp: 2 };
const MUTATION = { key: 1, value: 2, type: 3 };
const MUTATION_TYPE = { set: 1, delete: 2 };
const VALUE = { data: 1, encoding: 2 };
const ENCODING = { v8: 1, bytes: 3 };
const OUTPUT = { status: 1, versionstamp: 2 };
const STATUS = { success: 1, checkFailure: 2 };

/** The byte with which each kind of key part begins. */
const TEXT_PART = 0x02;
const NUMBER_PART = 0x21;

/** Encodes the checks and writes as they are added. `send` posts them, and returns the answer. */
export class RemoteCommit implements Atomic {
  #message = new PbfWriter();

  constructor(private readonly send: (body: Uint8Array) => Promise<Uint8Array>) {}

  check(check: Check): void {
    this.#message.writeMessage(WRITE.check, writeCheck, check);
  }

  set(key: Key, value: Stored): void {
    this.#message.writeMessage(WRITE.mutation, writeMutation, { key, value });
  }

  delete(key: Key): void {
    this.#message.writeMessage(WRITE.mutation, writeMutation, { key });
  }

  async commit(): Promise<Deno.KvCommitResult | Deno.KvCommitError> {
    const answer = new PbfReader(await this.send(this.#message.finish()));
    const { status, versionstamp } = answer.readFields((field, output) => {
      if (field === OUTPUT.status) output.status = answer.readVarint();
      if (field === OUTPUT.versionstamp) {
        output.versionstamp = Buffer.from(answer.readBytes()).toString("hex");
      }
    }, { status: 0, versionstamp: "" });
    if (status === STATUS.checkFailure) return { ok: false };
    if (status === STATUS.success && versionstamp !== "") return { ok: true, versionstamp };
    throw new Error(`its server answered a commit with the status ${status}`);
  }
}

function writeCheck({ key, versionstamp }: Check, message: PbfWriter): void {
  message.writeBytesField(CHECK.key, encodeKey(key));
  if (versionstamp !== null) {
    message.writeBytesField(CHECK.versionstamp, Buffer.from(versionstamp, "hex"));
  }
}

function writeMutation({ key, value }: { key: Key; value?: Stored }, message: PbfWriter): void {
  message.writeBytesField(MUTATION.key, encodeKey(key));
  if (value !== undefined) message.writeMessage(MUTATION.value, writeValue, value);
  message.writeVarintField(MUTATION.type, MUTATION_TYPE[value === undefined ? "delete" : "set"]);
}

function writeValue(value: Stored, message: PbfWriter): void {
  const isBytes = value instanceof Uint8Array;
  message.writeBytesField(VALUE.data, isBytes ? value : encodeV8(value));
  message.writeVarintField(VALUE.encoding, isBytes ? ENCODING.bytes : ENCODING.v8);
}

/** Encodes a value as `Deno.openKv` does. `v8.serialize` writes nested bytes in Node's own way. */
function encodeV8(value: Stored): Uint8Array {
  const serializer = new Serializer();
  serializer.writeHeader();
  serializer.writeValue(value);
  return serializer.releaseBuffer();
}

/** Encodes a key so that the order of the bytes is the order of the keys. */
function encodeKey(key: Key): Uint8Array {
  const bytes = Buffer.allocUnsafe(sizeOfKey(key));
  let at = 0;
  for (const part of key) {
    bytes[at++] = typeof part === "string" ? TEXT_PART : NUMBER_PART;
    at = typeof part === "string" ? writeText(bytes, at, part) : writeNumber(bytes, at, part);
  }
  return bytes;
}

/** A zero byte ends the text, so one within it is followed by 0xff. Returns the place after it. */
function writeText(bytes: Buffer, at: number, text: string): number {
  for (const [index, piece] of text.split("\0").entries()) {
    if (index > 0) bytes[at++] = 0xff;
    at += bytes.write(piece, at);
    bytes[at++] = 0;
  }
  return at;
}

/** A negative number has all its bits flipped, and any other only its sign. */
function writeNumber(bytes: Buffer, at: number, number: number): number {
  const end = bytes.writeDoubleBE(-Math.abs(number), at);
  if (number < 0) { for (let index = at; index < end; index++) bytes[index] ^= 0xff; }
  return end;
}
