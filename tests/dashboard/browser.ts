// A person at the dashboard, who uses only the keyboard.
import type { Browser, Locator } from "playwright-core";
import { assert, type Rig, until } from "../support/mod.ts";

export const TOKEN = "dashboard-test-token";

export function usd(amount: number) {
  return `$${amount.toFixed(2)}`;
}

export async function signIn(browser: Browser, { sume, sidecar }: Rig, password = TOKEN) {
  const context = await browser.newContext({ httpCredentials: { username: "me", password } });
  const page = await context.newPage();

  const complaints: string[] = [];
  page.on("pageerror", (error) => complaints.push(error.message));
  page.on("dialog", (dialog) => (complaints.push(dialog.message()), dialog.dismiss()));
  page.on("console", (line) => {
    if (/Content.Security.Policy/i.test(line.text())) complaints.push(line.text());
  });

  const named = (name: string | RegExp) => ({ name, exact: true });
  const link = (name: string | RegExp) => page.getByRole("link", named(name));
  const button = (name: string | RegExp) => page.getByRole("button", named(name));
  const hasFocus = (target: Locator) => target.evaluate((node) => node.matches(":focus"));
  const tabTo = async (target: Locator) => {
    await target.waitFor();
    for (let presses = 0; !await hasFocus(target); presses++) {
      assert(presses < 100, `Tab never reaches ${target}`);
      await page.keyboard.press("Tab");
    }
  };
  const enter = async (target: Locator) => {
    await tabTo(target);
    await Promise.all([page.waitForEvent("load"), page.keyboard.press("Enter")]);
  };
  const words = async (selector = "main") =>
    (await page.locator(selector).innerText()).replace(/\s+/g, " ");

  /** Reloads until `check` passes, since the sidecar hears of Sume's news a moment later. */
  const soon = async (check: () => Promise<void>) => {
    let last: unknown;
    await until(() =>
      check().then(() => true, (error) => (last = error, page.reload().then(() => false)))
    )
      .catch(() => Promise.reject(last));
  };

  return {
    context,
    page,

    link,
    button,
    hasFocus,
    tabTo,
    enter,
    words,
    soon,
    open: (path: string) => page.goto(sidecar.url + path),
    sees: (text: string | RegExp) => page.getByText(text).first().waitFor(),
    shows: (pattern: RegExp) => soon(async () => assert.match(await words(), pattern)),
    result: () => words("#done"),
    async type(label: string, text: string) {
      await tabTo(page.locator("main").getByLabel(label));
      await page.keyboard.press("ControlOrMeta+A");
      await page.keyboard.insertText(text);
    },
    async download(target: Locator) {
      await tabTo(target);
      const [file] = await Promise.all([
        page.waitForEvent("download"),
        page.keyboard.press("Enter"),
      ]);
      return (await Deno.readTextFile(await file.path())).trim().split("\r\n");
    },

    /** The open submit's page has Sume's charges for all attempts of `key`, and no other. */
    agreesWithLedger: (key: string) =>
      soon(async () => {
        const rows = await page.locator(".charge li").allInnerTexts();
        const shown = rows.map((row) =>
          [/^\w+/, /job_\w+/, /\$[\d.]+$/].map((part) => part.exec(row)?.[0])
        );
        const ledger = sume.charges()
          .filter((charge) => charge.key?.replace(/:attempt-\d+$/, "") === key)
          .map((charge) => [
            charge.refunded ? "Refunded" : charge.finalUsd === null ? "Held" : "Charged",
            charge.jobId,
            usd(charge.finalUsd || charge.usd),
          ]);
        assert.deepEqual(shown.sort(), ledger.sort());
      }),

    /** The open page's three large figures are the wallet's. */
    agreesWithWallet: () =>
      soon(async () => {
        const { chargedUsd, heldUsd, refundedUsd } = sume.wallet();
        assert.equal(
          (await words(".figures")).replace(/ Jobs.*/, ""),
          `Charged ${usd(chargedUsd)} Held ${usd(heldUsd)} Refunded ${usd(refundedUsd)}`,
        );
      }),

    async fitsItsWidth() {
      const over = await page.evaluate("document.documentElement.scrollWidth - innerWidth");
      assert.equal(over, 0, `${page.url()} scrolls sideways`);
    },
    [Symbol.asyncDispose]: async () => {
      await context.close();
      assert.deepEqual(complaints, [], "A foreign script ran, or the page broke its own policy");
    },
  };
}
