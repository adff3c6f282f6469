// The ctxswitch mod. `ctxswitch install` writes this file, and overwrites edits.
//
// It holds no policy. It reports the session's state to `ctxswitch mod-bridge`, and does as it is told unless that
// state has moved. Where ctxswitch is not installed, the bridge exits at once and nothing else happens.

const BINARY = "ctxswitch";
const WIRE = 1;
const MAX_REOPEN_DELAY_MS = 30_000;

// Counters start again at each load, so a token from an earlier one must not match.
const load = Math.random().toString(36).slice(2);
let moves = 0;
let interrupted = false;
let bridge = null;
// What the input box holds, and whether a queued /handoff has been acted on already.
let box = "";
let handoffTaken = false;

async function send($, message) {
  if (bridge !== null) await $.process.send({ token: bridge, text: `${JSON.stringify(message)}\n` });
}

async function probe($) {
  const [session, info, prompt] = await Promise.all([$.session.id(), $.session.info(), $.prompt.read()]);
  return { session, status: info.state.status, draft: prompt.text !== "", interrupted, token: `${load}:${moves}` };
}

// Why the request must not be acted on, if anything. Nothing is awaited between this and the act.
function objection(request, now) {
  if (Date.now() > request.expires) return "the request came too late";
  if (request.op === "goal") return now.session === request.session ? null : "the session has changed";
  if (now.session !== request.session) return "the session has changed";
  if (now.token !== request.token) return "there was new input";
  // After Esc every submit is dropped until the user sends something, so a clear would strand an empty session.
  if (now.interrupted) return "the user pressed Esc";
  if (now.status === "waiting") return "a dialog is open";
  if (now.status !== "idle") return "a turn is running";
  return request.op === "clear" && now.draft ? "the input box holds a draft" : null;
}

async function perform($, request) {
  if (request.op === "notify") {
    await $.ui.toast(request.text, { timeoutMs: 15_000 });
    return { done: {} };
  }
  const now = await probe($);
  if (request.op === "probe") return { state: now };
  const refused = objection(request, now);
  if (refused !== null) return { refused };
  if (request.op === "clear") {
    // Unlike the clear command, this never queues behind a turn and then erases it.
    const result = await $.session.load({ messages: [] });
    return result.skip === undefined ? { done: {} } : { refused: String(result.skip) };
  }
  if (request.op === "submit") {
    const result = await $.prompt.submit({ text: request.text });
    return result.drop === undefined ? { done: {} } : { refused: String(result.drop) };
  }
  if (request.op === "goal") {
    await $.command.run({ command: "goal", args: request.text });
    return { done: {} };
  }
  return { refused: "this mod is older than ctxswitch; restart Claude Code" };
}

async function receive($, message) {
  if (message === "handoff_taken") {
    handoffTaken = true;
  } else if (message.say) {
    await $.ui.log(message.say);
  } else {
    const { id, request, expires } = message.ask;
    const reply = await perform($, { ...request, expires }).catch((error) => ({ error: String(error) }));
    await send($, { reply: { id, reply } });
  }
}

// Serves one bridge until it ends. Returns whether to open another.
async function serve($) {
  const env = await $.process.hookEnv();
  const { token } = await $.process.open({ argv: [BINARY, "mod-bridge", String(WIRE)], env });
  bridge = token;
  let pending = "";
  for (;;) {
    const piece = await $.process.read({ token });
    if (piece.exit !== undefined) return piece.exit.code !== 0;
    if (piece.stream !== "stdout") continue;
    const lines = (pending + piece.text).split("\n");
    pending = lines.pop();
    for (const line of lines) receive($, JSON.parse(line)).catch(() => {});
  }
}

async function keepOpen($, delay) {
  const opened = Date.now();
  const again = await serve($).catch(() => true);
  bridge = null;
  const next = Date.now() - opened > MAX_REOPEN_DELAY_MS ? 100 : Math.min(delay * 2, MAX_REOPEN_DELAY_MS);
  if (again) $.clock.after(next, () => keepOpen($, next));
}

export function register(on) {
  on("session.start", ($, e, next) => {
    if (e.isInteractive) keepOpen($, 50);
    return next(e);
  });
  on("prompt.submit", ($, e, next) => {
    moves += 1;
    if (e.origin.kind !== "plugin" && e.origin.kind !== "task-notification") interrupted = false;
    return next(e);
  });
  on("turn.start", ($, e, next) => {
    moves += 1;
    return next(e);
  });
  on("session.stop", ($, e, next) => {
    interrupted = true;
    return next(e);
  });
  // /handoff is a skill, so that it works without this mod, and a skill typed during a turn waits in the queue with
  // no event. The box emptying is the only sign; the bridge finds out from the transcript what it meant.
  on("prompt.edit", async ($, e, next) => {
    const edited = await next(e);
    box = edited.text;
    return edited;
  });
  on("prompt.change", ($, e, next) => {
    if (e.origin.kind === "clear" && box.startsWith("/handoff")) send($, { left_box: box }).catch(() => {});
    if (e.text.startsWith("/handoff")) handoffTaken = false;
    box = e.text;
    return next(e);
  });
  on("command.run", { command: "handoff" }, ($, e, next) => {
    if (!handoffTaken) return next(e);
    handoffTaken = false;
    return { text: "the checkpoint has been asked for." };
  });
}
