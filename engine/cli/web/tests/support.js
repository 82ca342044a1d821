// Runs the real binary, and a browser that fails a test on any error, dialog or request to another server.

import assert from "node:assert/strict";
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync, mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { delimiter, dirname, join } from "node:path";
import { chromium } from "playwright-core";

const binary = process.env.PHASELINE_BIN ?? assert.fail("PHASELINE_BIN must name the program");
const AXE = readFileSync(new URL("../node_modules/axe-core/axe.min.js", import.meta.url), "utf8");

export function launchBrowser() {
  const found = process.env.PATH.split(delimiter)
    .map((folder) => join(folder, "chromium"))
    .find(existsSync);
  return chromium.launch({
    executablePath: process.env.CHROMIUM ?? found ?? assert.fail("there is no chromium on PATH"),
  });
}

/** Somebody with a folder of their own and a simulated cluster. All is removed when the test ends. */
export function newUser(test) {
  const home = mkdtempSync(join(tmpdir(), "phaseline-page-"));
  const options = { cwd: home, env: { HOME: home, TMPDIR: home } };
  const processes = [];
  const kill = async (child) => {
    if (child.kill("SIGKILL")) await once(child, "exit");
  };
  test.after(async () => {
    await Promise.all(processes.map(kill));
    rmSync(home, { recursive: true });
  });
  return {
    write(path, content) {
      mkdirSync(dirname(join(home, path)), { recursive: true });
      writeFileSync(join(home, path), typeof content === "string" ? content : JSON.stringify(content));
    },
    run: (...words) =>
      execFileSync(binary, [...words, "--simulate"], { ...options, encoding: "utf8", stdio: "pipe" }),
    shell: (line) =>
      execFileSync("/bin/sh", ["-c", `phaseline() { "$0" "$@"; }; ${line}`, binary], {
        ...options,
        stdio: "pipe",
      }),
    /** Starts a command that stays up, and gives the address that it prints. */
    start(...words) {
      const child = spawn(binary, [...words, "--simulate"], {
        ...options,
        stdio: ["ignore", "ignore", "pipe"],
      });
      processes.push(child);
      return new Promise((resolve, reject) => {
        let said = "";
        child.on("exit", () => reject(new Error(said)));
        child.stderr.on("data", (text) => {
          said += text;
          const url = /(http:\S+)\n/.exec(said)?.[1];
          if (url) resolve({ url, kill: () => kill(child) });
        });
      });
    },
  };
}

export async function openPage(test, browser, url, options = {}) {
  const page = await browser.newPage({ viewport: { width: 1280, height: 900 }, ...options });
  const faults = [];
  page.on("pageerror", (error) => faults.push(error.message));
  page.on("dialog", (dialog) => faults.push(`a script has run: ${dialog.message()}`));
  page.on("console", (line) => line.text().includes("Content Security Policy") && faults.push(line.text()));
  page.on(
    "request",
    (request) => request.url().startsWith(new URL(url).origin) || faults.push(request.url()),
  );
  test.after(async () => {
    await page.close();
    assert.deepEqual(faults, []);
  });
  await page.goto(url);
  return page;
}

/** The page passes axe's checks, contrast among them, and is no wider than its window. */
export async function checkLooks(page) {
  await page.evaluate(AXE);
  const { violations } = await page.evaluate(() => globalThis.axe.run({ preload: false }));
  assert.deepEqual(
    violations.flatMap(({ id, nodes }) => nodes.map((node) => `${id}: ${node.html}`)),
    [],
  );
  assert.ok(await page.evaluate(() => document.documentElement.scrollWidth <= innerWidth), page.url());
}
