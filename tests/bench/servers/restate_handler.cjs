// The sidecar's job as a Restate service: one POST in one durable step. To show Restate at its
// best, bodies stay bytes and the POST uses node:http, which is much cheaper than Node's fetch.
const { Buffer } = require("node:buffer");
const http = require("node:http");
const http2 = require("node:http2");
const process = require("node:process");
const restate = require("@restatedev/restate-sdk");

const [target, port] = process.argv.slice(2);
const agent = new http.Agent({ keepAlive: true });
const bytes = { contentType: "application/json", serialize: (b) => b, deserialize: (b) => b };

function send(key, body) {
  const headers = { "content-type": "application/json", "idempotency-key": key };
  return new Promise((resolve, reject) => {
    http.request(target, { method: "POST", agent, headers }, (answer) => {
      const chunks = [];
      answer.on("error", reject).on("data", (chunk) => chunks.push(chunk)).on("end", () => {
        if (answer.statusCode === 202) resolve(Buffer.concat(chunks));
        else reject(new Error(`The upstream answered ${answer.statusCode}`));
      });
    }).on("error", reject).end(body);
  });
}

const submit = restate.createServiceHandler(
  { input: bytes, output: bytes },
  (ctx, body) => ctx.run("send", () => send(ctx.request().id, body), { serde: bytes }),
);
const services = [restate.service({ name: "sume", handlers: { submit } })];
http2.createServer(restate.createEndpointHandler({ services })).listen(Number(port), "127.0.0.1");
