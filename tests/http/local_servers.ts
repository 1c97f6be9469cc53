import { once } from "node:events";
import { createServer, type RequestListener } from "node:http";
import { createServer as createTlsServer } from "node:https";
import { type AddressInfo, connect, type Server, type Socket } from "node:net";
import { assert } from "../support/mod.ts";

/** Listens on loopback. Disposing of it closes its connections too. */
export async function listening<T extends Server>(server: T, scheme = "http") {
  const sockets: Socket[] = [];
  server.on("connection", (socket) => sockets.push(socket.on("error", () => {})));
  await once(server.listen(0, "127.0.0.1"), "listening");
  const { port } = server.address() as AddressInfo;
  const close = () => {
    server.close();
    for (const socket of sockets) socket.destroy();
  };
  return { server, sockets, port, url: `${scheme}://127.0.0.1:${port}`, [Symbol.dispose]: close };
}

export function startServer(listener: RequestListener) {
  return listening(createServer(listener));
}

export function pipeTo(port: number, from: Socket): void {
  const to = connect(port, "127.0.0.1").on("error", () => from.destroy());
  from.on("error", () => to.destroy()).on("close", () => to.destroy()).pipe(to).pipe(from);
}

/** A TLS server for 127.0.0.1 and `sume.invalid`, under a private authority kept in `folder`. */
export async function startTlsServer(folder: string, listener: RequestListener) {
  const make = async (name: string, more = "") => {
    const args = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2 " +
      `-subj /CN=${name} -keyout ${name}.key -out ${name}.pem${more}`;
    const made = await new Deno.Command("openssl", { args: args.split(" "), cwd: folder }).output();
    assert(made.success, new TextDecoder().decode(made.stderr));
  };
  await make("authority");
  await make(
    "server",
    " -CA authority.pem -CAkey authority.key -addext basicConstraints=CA:FALSE" +
      " -addext subjectAltName=IP:127.0.0.1,DNS:sume.invalid",
  );
  const [key, cert] = ["key", "pem"].map((end) => Deno.readTextFileSync(`${folder}/server.${end}`));
  const server = await listening(createTlsServer({ key, cert }, listener), "https");
  return { ...server, authorityFile: `${folder}/authority.pem` };
}
