import { createContext, useContext } from "hono/jsx";
import type { JSX } from "hono/jsx/jsx-runtime";
import { FIELD_LABELS, type FieldName } from "../words.ts";

/** The id of the message that says what is wrong with a form. */
export const MISTAKE_ID = "mistake";
/** The field that the message is about. */
export const WrongField = createContext<FieldName | undefined>(undefined);

export function Field({ name, hint, ...input }: {
  name: FieldName;
  value: string | undefined;
  hint?: string;
  type?: "date";
  inputmode?: "decimal";
  required?: boolean;
}): JSX.Element {
  return (
    <label>
      {FIELD_LABELS[name]}
      <input {...input} {...attributesOf(name)} />
      {hint && <span class="quiet">{hint}</span>}
    </label>
  );
}

export function BodyField({ value }: { value: string }): JSX.Element {
  return (
    <label>
      {FIELD_LABELS.body}
      <textarea rows={8} required {...attributesOf("body")}>{value}</textarea>
    </label>
  );
}

function attributesOf(name: FieldName): Record<string, string | boolean> {
  const plain = { name, autocapitalize: "off", autocomplete: "off", spellcheck: false };
  return useContext(WrongField) === name
    ? { ...plain, "aria-invalid": "true", "aria-describedby": MISTAKE_ID, "autofocus": true }
    : plain;
}
