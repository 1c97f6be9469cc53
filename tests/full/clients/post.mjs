import { argv } from "node:process";

const [url, key, body] = argv.slice(2);
const headers = { "Content-Type": "application/json", "Idempotency-Key": key };
console.log(await (await fetch(url, { method: "POST", headers, body })).text());
