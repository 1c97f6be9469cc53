import { Buffer } from "node:buffer";
import iconv from "iconv-lite";
import { checkFile } from "../../src/cli/input/check_file.ts";
import { assert, PAID_PATH } from "../support/mod.ts";
import { tempFolder } from "./run_cli.ts";

const TEMPLATE = `{"path":"${PAID_PATH}","key":"promo-{{Order ID}}","body":` +
  '{"prompt":"{{Prompt}}!","seconds":"{{Seconds:number}}","audio":"{{Audio:boolean}}"}}';
const CLEAN = 'Order ID,Prompt,Seconds,Audio\n007,"Café, 5 €",5,true\n8,"“a”\n""b""",7.5,false\n';
const HEADER = "Order ID,Prompt,Seconds,Audio\n";

/** The envelopes that a file gives, or everything that the command says about it. */
async function read(content: string | Uint8Array, template: string | null = TEMPLATE, flags = {}) {
  using folder = tempFolder();
  const [path, templatePath] = [`${folder.path}/in`, `${folder.path}/template.json`];
  Deno.writeFileSync(path, Buffer.from(content));
  Deno.writeTextFileSync(templatePath, template ?? "");
  const said: string[] = [];
  const { error } = console;
  console.error = (_, line) => said.push(line);
  try {
    const given = { template: template === null ? undefined : templatePath, ...flags };
    using file = await checkFile(path, given, new AbortController().signal);
    const envelopes = [...file.entries()].map(({ bytes }) => Buffer.from(bytes).toString());
    return { envelopes, digest: file.digest, said: said.join("\n") };
  } catch (failure) {
    return { envelopes: null, said: [...said, (failure as Error).message].join("\n") };
  } finally {
    console.error = error;
  }
}

Deno.test("a sheet gives the same submits however it was saved", async (t) => {
  const clean = await read(CLEAN);
  assert.deepEqual(clean.envelopes?.map((text) => JSON.parse(text)), [
    { path: PAID_PATH, key: "promo-007", body: { prompt: "Café, 5 €!", seconds: 5, audio: true } },
    { path: PAID_PATH, key: "promo-8", body: { prompt: '“a”\n"b"!', seconds: 7.5, audio: false } },
  ]);
  const semicolons = 'Order ID;Prompt;Seconds;Audio\n007;Café, 5 €;5;TRUE\n8;"“a”\n""b""";7,5;no';
  const tabs = semicolons.replaceAll(";", "\t").replace("7,5", "7.5");
  const forms = {
    semicolons,
    tabs,
    "tabs around an empty column": tabs.replace(/^(Order ID|007|8)\t/gm, "$1\t\t"),
    "a quoted header with commas in a name": semicolons.replace(
      "Order ID;Prompt;Seconds;Audio",
      '"Order ID";"Prompt";"Seconds";"Audio";"Size, in cm, w, h, d, or none"',
    ),
    "a BOM": `\ufeff${CLEAN}`,
    "UTF-16 with tabs": iconv.encode(tabs, "utf16le", { addBOM: true }),
    "UTF-16, big-endian": iconv.encode(CLEAN, "utf16be", { addBOM: true }),
    "UTF-16 with no BOM": iconv.encode(CLEAN, "utf16le"),
    "Windows-1252": iconv.encode(semicolons, "windows-1252"),
    "Windows-1252 that shows only late": iconv.encode(
      CLEAN.replace("\n", `\n${",,,\n".repeat(40_000)}`),
      "windows-1252",
    ),
    CRLF: CLEAN.replaceAll("\n", "\r\n"),
    CR: CLEAN.replaceAll("\n", "\r"),
    "a title": `Spring, "final" orders, by day, v2, 5" wide\n\n${semicolons}`,
    "Excel's sep line": `sep=;\n${semicolons}`,
    "empty rows": `\n,,,\n${CLEAN.replace("true\n", "true\n\n , ,,\n")},,,\n`,
    "other headers": CLEAN.replace(HEADER, ' order_id , PROMPT, "seconds",Audio \n'),
    "a header cell of two lines": CLEAN.replace("Order ID", '"Order\r\nID"'),
    "a repeated header and row": CLEAN + CLEAN,
    "separate accents": CLEAN.normalize("NFD"),
    "ids kept as text": CLEAN.replace("007", `"=""007"""`).replace("\n8", "\n'8 "),
  };
  for (const [name, content] of Object.entries(forms)) {
    await t.step(name, async () => assert.deepEqual(await read(content), clean));
  }
});

Deno.test("a sheet of one column, and other encodings, which a person confirms", async () => {
  const template = `{"path":"${PAID_PATH}","message":{"id":"{{p}}"},"body":{"prompt":"{{p}}"}}`;
  const cases = [["바닷가 위의 연", "cp949"], ["海の上の凧です", "cp932"], [
    "Змей над пляжем",
    "cp1251",
  ]];
  for (const [prompt, encoding] of cases) {
    const sheet = iconv.encode(`P\n${prompt}\n`, encoding);
    const [, guess] = /Add --encoding (\S+)/.exec((await read(sheet, template)).said)!;
    const { envelopes } = await read(sheet, template, { encoding: guess });
    assert.equal(JSON.parse(envelopes![0]).body.prompt, prompt);
  }
  const polish = iconv.encode("P\nZażółć\n", "cp1250");
  const { envelopes } = await read(polish, template, { encoding: "windows-1250" });
  assert.equal(JSON.parse(envelopes![0]).body.prompt, "Zażółć");
});

Deno.test("a few accents are enough for Windows-1252", async () => {
  const template = `{"path":"${PAID_PATH}","key":"{{id}}","body":{"prompt":"{{prompt}}"}}`;
  for (const prompt of ["A café", "à", "Müller", "señor", "ÉÀ", "£5", "it’s", "Ærø", "açúcar"]) {
    const { envelopes, said } = await read(
      iconv.encode(`Id;Prompt\n1;${prompt}\n`, "cp1252"),
      template,
    );
    assert.equal(JSON.parse(envelopes?.[0] ?? "{}").body?.prompt, prompt, said);
  }
});

Deno.test("a cell stays inside its string, and numbers keep every digit", async () => {
  const template = TEMPLATE.replace('"body":{', '"body":{"seed":18014398509481985,');
  const row = '1,"x"",""key"":""{{Audio}} $& \\",18014398509481987,1';
  const { envelopes } = await read(HEADER + row, template);
  assert.match(envelopes![0], /"seed":18014398509481985,.*"seconds":18014398509481987,/);
  assert.equal(JSON.parse(envelopes![0]).body.prompt, 'x","key":"{{Audio}} $& \\!');
});

Deno.test("what is damaged or ambiguous is named by row, column and cause", async (t) => {
  const workbook = Buffer.from("PK\x03\x04\x14\0\x06\0\x08\0\0\0[Content_Types].xml", "latin1");
  const damaged = Buffer.concat([Buffer.from(`${CLEAN}9,`), Buffer.from("\xe9,1,1\n", "latin1")]);
  const cases: [string | Uint8Array, RegExp][] = [
    ["Title\nOrder ID,Seconds,Audio\n1,2,1", /Row 2 has no column "Prompt"\. It has "Order ID"/],
    [`${HEADER.trim()},prompt\n1,a,1,1,b`, /Row 1: columns 2 and 5 are both "Prompt"/],
    [`Title\n\n${CLEAN} ,a,1,1`, /row 6, column "Order ID": is empty/],
    [`${HEADER}1.23E+17,a,1,1`, /row 2, column "Order ID": is 1.23E\+17, .* digits/],
    [`${HEADER}"1,23E+17",a,1,1`, /row 2, column "Order ID": is 1,23E\+17/],
    [`${HEADER}1,a,1.8E+16,1`, /row 2, column "Seconds": is 1.8E\+16/],
    [`${HEADER}é,a,1,1`, /row 2, column "Order ID": key must be printable ASCII/],
    [`${CLEAN}007,b,5,1`, /row 4, column "Order ID": has the key of row 2 .* differs in: prompt/],
    [`${HEADER}1,a,"1,500",1`, /row 2, column "Seconds": .* Write 1500 or 1.50\./],
    [`${HEADER.replaceAll(",", ";")}1;a;1.500;1`, /column "Seconds": is 1.500, which is ambiguous/],
    [`${HEADER}1,a,,1\n2,a,1,perhaps`, /row 2, .*needs a number[^]*row 3, .*needs a boolean/],
    [`${HEADER}1,#REF!,1,1`, /row 2, column "Prompt": holds the spreadsheet error #REF!/],
    [`${HEADER}1,a, b,1,1`, /row 2: has 5 cells, but the header has 4/],
    [`${HEADER}1,a`, /row 2, column "Seconds": is missing/],
    [`${CLEAN}9,"a,1,1\n10,"b",1,1`, /Row 4, column "Prompt": a quote is not closed/],
    [damaged, /(damaged|garbled).*CSV UTF-8/],
    [`${HEADER}1,cafÃ©,1,1`, /row 2, column "Prompt": holds garbled characters/],
    [`${HEADER}1,caf\ufffd,1,1`, /row 2, column "Prompt": holds garbled characters/],
    [workbook, /not a text file.*\.xlsx.*CSV UTF-8/],
    [HEADER, /has no rows/],
    ["", /is empty/],
  ];
  for (const [content, message] of cases) {
    await t.step(String(message), async () => {
      const { envelopes, said } = await read(content);
      assert.match(said, message);
      assert.equal(envelopes, null);
    });
  }
});

Deno.test("an empty text cell is pointed out, and a row of nothing but an id is refused", async () => {
  assert.match((await read(`${HEADER}1,,1,1`)).said, /"Prompt" is empty in 1 row/);
  const template = `{"path":"${PAID_PATH}","key":"{{id}}","body":{"prompt":"A {{thing}}"}}`;
  const { envelopes, said } = await read("id,thing\n1,kite\nTotal,", template);
  assert.match(said, /row 3, column "thing": is empty/);
  assert.equal(envelopes, null);
});

Deno.test("a template that cannot work is refused before any row is read", async () => {
  const cases: [string, RegExp][] = [
    [TEMPLATE.replace("{{Order ID}}", "1"), /must name a column/],
    [TEMPLATE.replace('"{{Seconds', '"about {{Seconds'), /must be the whole of its string/],
    [TEMPLATE.replace("{{Prompt}}", "{{ }}"), /names no column/],
    [TEMPLATE.slice(1), /The template .* JSON/],
    [TEMPLATE.replace("promo-{{Order ID}}", "{{Order ID:number}}"), /007, which as a number/],
  ];
  for (const [template, message] of cases) {
    assert.match((await read(CLEAN, template)).said, message);
  }
});

Deno.test("a file that is not JSON Lines gets one message, with its cause and its place", async () => {
  const envelope = { key: "k", path: PAID_PATH, body: {} };
  const cases: [string, RegExp][] = [
    [`\n${JSON.stringify([envelope, envelope], null, 2)}`, /Line 2 begins a JSON array/],
    [JSON.stringify(envelope, null, 2), /Line 1 begins an object that runs over several lines/],
    [CLEAN, /Line 1 does not begin with "\{".*--template/],
  ];
  for (const [content, message] of cases) {
    const { said } = await read(content, null);
    assert.match(said, message);
    assert(!said.includes("\n"), said);
  }
});
