// The web view in Chromium, against the real binary. With SCREENSHOTS=FOLDER, it also keeps pictures of the demo.

import assert from "node:assert/strict";
import { join } from "node:path";
import { after, test } from "node:test";
import { checkLooks, launchBrowser, newUser, openPage } from "./support.js";

const browser = await launchBrowser();
after(() => browser.close());

const MARKUP = `<img src=x onerror="alert(1)"> it's`;

/** `deploy` applies a ConfigMap, `ask` waits for an approval, and `loop` stops at item 40 of 100. */
function writePackage(user) {
  const plan = (step, task, more = {}) => ({
    phases: [{ name: "main", steps: [{ name: step, tasks: [task], ...more.step }], ...more.phase }],
  });
  const items = JSON.stringify([...Array(100).keys()]);
  user.write("db/operator.yaml", {
    apiVersion: "phaseline.dev/v1",
    name: "db",
    operatorVersion: "1.0.0",
    tasks: [
      { name: "settings", kind: "Apply", spec: { resources: ["settings.yaml"] } },
      { name: "ask", kind: "Approval", spec: { message: MARKUP } },
    ],
    plans: {
      deploy: plan("settings", "settings"),
      ask: plan(MARKUP, "ask"),
      loop: plan("ask", "ask", { step: { when: "index == 40" }, phase: { forEach: { items } } }),
    },
  });
  user.write("db/params.yaml", { parameters: [{ name: "LEVEL", default: "1" }] });
  user.write(
    "db/templates/settings.yaml",
    "{apiVersion: v1, kind: ConfigMap, metadata: {name: '{{ .Name }}'}, data: {level: '{{ .Params.LEVEL }}'} }",
  );
}

function installed(t) {
  const user = newUser(t);
  writePackage(user);
  user.run("install", "./db", "--instance", "a");
  return user;
}

const heading = (page, name) => page.getByRole("heading", { name, exact: true }).waitFor();
const click = (page, role, name) => page.getByRole(role, { name, exact: true }).first().click();
const runIs = (page, plan, word) =>
  page
    .locator(".run", { hasText: `Plan ${plan}` })
    .getByText(word, { exact: true })
    .waitFor();

async function confirm(page, opener, verb) {
  await click(page, "button", opener);
  await click(page.getByRole("dialog"), "button", verb);
  await page.getByRole("dialog").waitFor({ state: "hidden" });
}

test("the demo shows a live plan in every look, and is approved by keyboard", async (t) => {
  const { url } = await newUser(t).start("ui", "--demo", "--no-open");
  const page = await openPage(t, browser, url);
  const picture = (name) =>
    process.env.SCREENSHOTS &&
    page.screenshot({ path: join(process.env.SCREENSHOTS, `${name}.png`), fullPage: true });
  await page.getByRole("button", { name: "Approve…" }).waitFor();
  assert.doesNotMatch(page.url(), /token/);

  const views = {
    "": "Instances",
    decisions: "Upgrade proposals",
    "instances/analytics/broken": "Plan deploy",
    "instances/shop/orders/objects": "orders-settings",
    "instances/shop/orders/history": "run 2",
    "instances/shop/orders/revisions": "desired",
    "instances/shop/orders": "Timeline",
  };
  for (const [colorScheme, width] of [
    ["dark", 360],
    ["dark", 1280],
    ["light", 1280],
  ]) {
    await page.emulateMedia({ colorScheme });
    await page.setViewportSize({ width, height: 900 });
    for (const [path, text] of Object.entries(views)) {
      await page.goto(`${new URL(url).origin}/#/${path}`);
      await page.locator("body:not(.loading) main").getByText(text).first().waitFor();
      await checkLooks(page);
      await picture(`${colorScheme}-${width}-${path.replaceAll("/", "-")}`);
    }
  }

  const tabTo = async (text) => {
    for (
      let presses = 0;
      (await page.evaluate(() => document.activeElement.textContent)) !== text;
      presses++
    ) {
      assert.ok(presses < 40, `Tab never reaches ${text}`);
      await page.keyboard.press("Tab");
    }
  };
  await tabTo("Approve…");
  // The focus must outlast the page's updates.
  await page.waitForResponse(/orders$/);
  await page.waitForResponse(/orders$/);
  await page.keyboard.press("Enter");
  await page.getByText("spec.template.spec.containers[0].image").waitFor();
  await checkLooks(page);
  await picture("dialog");
  await tabTo("Approve");
  await page.keyboard.press("Enter");
  await page.getByText("1 of 3 items done").waitFor();
  await picture("loop");
  await page.locator(".heading").getByText("Converged").waitFor();

  await click(page, "link", "Approvals");
  await confirm(page, "Upgrade…", "Upgrade");
  await page.getByText("No upgrade is proposed.").waitFor();
});

test("the list puts those that need a person first, searches, pages, and Back works", async (t) => {
  const user = newUser(t);
  writePackage(user);
  const instances = [...Array(60).keys()].map((number) => ({ name: `db-${number + 100}`, package: "./db" }));
  user.write("fleet.yaml", { apiVersion: "phaseline.dev/v1", kind: "Fleet", name: "all", instances });
  user.run("apply", "-f", "fleet.yaml");
  const page = await openPage(t, browser, (await user.start("ui", "--no-open")).url);
  const firstIs = (name) => page.locator("tbody tr:first-child").getByRole("link", { name }).waitFor();
  await firstIs("db-100");
  user.run("plan", "trigger", "db-155", "--name", "ask", "--no-wait");
  await firstIs("db-155");
  await click(page, "link", "Next");
  await page.getByText("page 2 of 2").waitFor();
  await page.keyboard.press("/");
  await page.keyboard.type("db-13");
  await page.getByText("10 instances").waitFor();
  await click(page, "link", "db-131");
  await heading(page, "db-131");
  await click(page, "link", "Revisions");
  await page.reload();
  await page.getByRole("table", { name: "Revisions" }).waitFor();
  await page.goBack();
  await heading(page, "Plan deploy");
  await page.goBack();
  await firstIs("db-130");
  assert.equal(await page.getByRole("searchbox").inputValue(), "db-13");
  await page.getByRole("link", { name: "Needs a person" }).click();
  await page.getByText("No instance matches.").waitFor();
});

test("each action needs a confirmation, and names and messages stay text", async (t) => {
  const user = installed(t);
  user.run("update", "a", "-p", "LEVEL=2");
  const page = await openPage(t, browser, (await user.start("ui", "--no-open")).url);
  await click(page, "link", "a");
  await page.getByText("Run a plan").click();
  await click(page, "button", "ask…");
  await page.keyboard.press("Escape");
  assert.equal(JSON.parse(user.run("plan", "history", "a", "-o", "json")).length, 2);

  await page.getByText("Run a plan").click();
  await confirm(page, "ask…", "Run");
  await page.locator(".step strong").getByText(MARKUP, { exact: true }).waitFor();
  await click(page, "button", "Reject…");
  await page.getByLabel("Comment").fill(MARKUP);
  await click(page.getByRole("dialog"), "button", "Reject");
  await runIs(page, "ask", "Failed");
  await confirm(page, "Retry…", "Retry");
  await runIs(page, "ask", "In progress");
  await confirm(page, "Cancel…", "Cancel the plan");
  await runIs(page, "ask", "Cancelled");
  await confirm(page, "Roll back…", "Roll back");
  await runIs(page, "deploy", "Complete");
  assert.equal(JSON.parse(user.run("get", "params", "a", "-o", "json")).LEVEL, "1");
  await click(page, "link", "History");
  await page.getByText(`was rejected by`).getByText(`: ${MARKUP}`).waitFor();
  assert.equal(await page.locator("main img").count(), 0);

  user.run("plan", "trigger", "a", "--name", "loop", "--no-wait");
  await click(page, "link", "Plan");
  await page.getByText("40 of 100 items done").waitFor();
  await page.locator(".loop .step").getByText("Needs approval").waitFor();
});

test("a dialog does not answer a later question, and a later run does not hide a failure", async (t) => {
  const user = installed(t);
  const page = await openPage(t, browser, (await user.start("ui", "--no-open")).url);
  user.run("plan", "trigger", "a", "--name", "ask", "--no-wait");
  await click(page, "link", "a");
  await click(page, "button", "Approve…");
  user.run("plan", "reject", "a", "--no-wait");
  await page.getByText("Plan ask has failed").waitFor();
  user.run("plan", "retry", "a", "--no-wait");
  await runIs(page, "ask", "In progress");
  await click(page.getByRole("dialog"), "button", "Approve");
  await page.getByText("the question that you saw is no longer open").waitFor();
  await page.keyboard.press("Escape");

  await confirm(page, "Reject…", "Reject");
  await runIs(page, "ask", "Failed");
  const asked = [];
  page.on("request", (request) => asked.push(request.url()));
  user.run("plan", "trigger", "a", "--name", "deploy");
  await heading(page, "Plan ask failed when it last ran");
  await page.locator(".heading").getByText("Healthy").waitFor();
  // The heading needs no drift, and the latest run's timeline comes with the instance.
  assert.deepEqual(
    asked.filter((url) => /\/(objects|runs)\b/.test(url)),
    [],
  );
  await page.goBack();
  await page.getByText("Last run failed").waitFor();
});

test("under --listen it shows a command that works, and it reconnects", async (t) => {
  const user = installed(t);
  const server = await user.start("serve", "--listen", "0");
  user.run("plan", "trigger", "a", "--name", "ask", "--no-wait");
  const page = await openPage(t, browser, `${server.url}/#/decisions`);
  await click(page, "button", "Approve…");
  const dialog = page.getByRole("dialog");
  assert.deepEqual(await dialog.getByRole("button").allTextContents(), ["Copy", "Close"]);
  const command = await dialog.locator("code").textContent();
  await page.keyboard.press("Escape");

  await server.kill();
  await page.getByRole("alert").getByText("The connection to the server is lost").waitFor();
  user.shell(command);
  await user.start("serve", "--listen", new URL(server.url).port);
  await page.getByText("No step waits for an approval.").waitFor();
  assert.equal(await page.getByText("is lost").count(), 0);
});
