// The ctxswitch mod. `ctxswitch install` writes this file, and overwrites edits.
//
// It holds no policy. It reports the session's state to `ctxswitch mod-bridge`, and does as it is told unless that
// state has moved. Where ctxswitch is not installed, the bridge exits at once and nothing else happens.

const BINARY = "ctxswitch";
const WIRE = 1;
const MAX_REOPEN_DELAY_MS = 30_000;
const HOOK_START_MS = 2000;
const MODE = { plugin: "engine", key: "mode" };

// Counters start again at each load, so a token from an earlier one must not match.
const load = Math.random().toString(36).slice(2);
let moves = 0;
let interrupted = false;
// Prompts typed into a running turn since Esc. One lifts the Esc only if it comes to start a turn of its own.
let typedInTurn = [];
let bridge = null;
// Whether the main conversation runs a turn, and whether a clear or a submit of ours is under way.
let inTurn = false;
let acting = false;
// The draft as it was last seen, how often it has been touched, and when. That clock is never set.
let draft = { text: "", edits: 0, at: performance.now() };
// What the input box holds, and whether a queued /handoff has been acted on already.
let box = "";
let handoffTaken = false;
// A hook's short words, and what the model is to get in their place. At a Stop the screen shows all that a hook says.
let expansion = null;
let hasStatus = false;
// The calls that are under way, oldest first. One that is not settled may be waiting at a dialog.
const calls = new Map();
let closeLimitMenu = null;

async function send($, message) {
  if (bridge !== null) await $.process.send({ token: bridge, text: `${JSON.stringify(message)}\n` });
}

function noteDraft(text) {
  draft = { text, edits: draft.edits + 1, at: performance.now() };
}

async function showStatus($, text) {
  if (text === null && !hasStatus) return;
  hasStatus = text !== null;
  await $.ui.status(text ?? undefined);
}

async function probe($) {
  const [session, info, prompt] = await Promise.all([$.session.id(), $.session.info(), $.prompt.read()]);
  if (prompt.text !== draft.text) noteDraft(prompt.text);
  return {
    session,
    status: info.state.status,
    in_turn: inTurn && info.state.status !== "idle",
    interrupted,
    token: `${load}:${moves}`,
    draft: prompt.text !== "",
    draft_mark: `${load}:${draft.edits}`,
    draft_age_ms: Math.floor(performance.now() - draft.at),
    clock_ms: Math.floor(performance.now()),
    takes_note: true,
  };
}

// Why the request must not be acted on, if anything. Nothing is awaited between this and the act.
function objection(request, now) {
  const { expires, expires_clock_ms: byOwnClock } = request;
  if (byOwnClock === undefined ? Date.now() > expires : now.clock_ms > byOwnClock) return "the request came too late";
  if (now.session !== request.session) return "the session has changed";
  if (request.op === "goal") return null;
  if (now.token !== request.token) return "there was new input";
  // After Esc every submit is dropped until the user sends something, so a clear would strand an empty session.
  if (now.interrupted) return "the user pressed Esc";
  if (now.status === "waiting") return "a dialog is open";
  const onlyAgentsRun = request.past_agents === true && now.status === "busy" && !now.in_turn;
  if (now.status !== "idle" && !onlyAgentsRun) return "a turn is running";
  const draftInTheWay = request.op === "clear" && now.draft && request.past_draft !== now.draft_mark;
  return draftInTheWay ? "the input box holds a draft" : null;
}

async function act($, request) {
  const refused = objection(request, await probe($));
  if (refused !== null) return { refused };
  if (request.op === "clear") {
    // Claude Code labels such a row as this plugin's note, and as not the user's.
    const messages = request.note === undefined ? [] : [{ role: "user", text: request.note, toolUses: [] }];
    // Unlike the clear command, this never queues behind a turn and then erases it.
    const result = await $.session.load({ messages }).catch((error) => {
      // This rejection changes nothing. It comes during a `!command`, which cannot be told from a background agent.
      if (String(error).includes("holds the conversation")) return { skip: "a turn or a command is running" };
      throw error;
    });
    return result.skip === undefined ? { done: {} } : { refused: String(result.skip) };
  }
  if (request.op === "submit") {
    const { text, users_words: words } = request;
    const result = await $.prompt.submit(words === undefined ? { text } : { text: words, asUser: true });
    return result.drop === undefined ? { done: {} } : { refused: String(result.drop) };
  }
  if (request.op === "goal") {
    await $.command.run({ command: "goal", args: request.text });
    return { done: {} };
  }
  return { refused: "this mod is older than ctxswitch; restart Claude Code" };
}

async function usage($) {
  const { context, cost, rateLimits } = await $.session.usage({ breakdown: "summary" });
  const { tokens, window, breakdown } = context;
  const compactsAt = breakdown && Math.floor(breakdown.autoCompactThreshold ?? window);
  return { tokens, window, compacts_at: compactsAt, cost_usd: cost?.usd, rate_limits: rateLimits };
}

// A hook cannot wait at a subagent's dialog without hiding it, and some dialogs of auto mode raise no hook at all.
async function callsAtDialogs($) {
  const { state } = await $.session.info();
  // Any other dialog, such as a choice of mode, is about no call and would stay open.
  const isAboutCall = state.status === "waiting" && state.waitingFor !== "dialog open";
  return [...calls.values()].filter((call) => isAboutCall && call.input !== undefined && !call.isSettled);
}

async function waitingCall($, { agent }) {
  const all = (await callsAtDialogs($)).filter((call) => agent === null || call.agent === agent);
  const first = all.find((one) => one.asks) ?? all[0];
  // The dialog's own hook does it better, and needs a moment to start.
  const call = first?.agent !== undefined || performance.now() - first?.checkedAt > HOOK_START_MS ? first : undefined;
  return call === undefined ? { refused: "no such dialog is open" } : { call: { id: call.id, tool: call.tool, input: call.input } };
}

async function settle($, { call: id, denial }) {
  const call = (await callsAtDialogs($)).find((one) => one.id === id);
  if (call === undefined || call.isSettled) return { refused: "no such dialog is open" };
  call.isSettled = true;
  call.settle(denial);
  return { done: {} };
}

async function access($, { tool, file }) {
  const input = tool === "Write" ? { file_path: file, content: "" } : { file_path: file };
  return $.tool.check({ tool, input }).catch((error) => {
    if (String(error).includes("no tool named")) return { decision: "deny", reason: `the session has no ${tool} tool` };
    throw error;
  });
}

async function perform($, request) {
  if (request.op === "usage") return { usage: await usage($) };
  if (request.op === "access") return { access: await access($, request) };
  if (request.op === "notify") {
    await $.ui.toast(request.text, { timeoutMs: 15_000 });
    return { done: {} };
  }
  if (request.op === "waiting_call") return waitingCall($, request);
  if (request.op === "settle") return settle($, request);
  if (request.op === "close_limit_menu") {
    if (closeLimitMenu === null) return { refused: "that menu is not open" };
    closeLimitMenu({});
    return { done: {} };
  }
  if (request.op === "status") {
    await showStatus($, request.text);
    return { done: {} };
  }
  if (request.op === "expand") {
    expansion = request;
    return { done: {} };
  }
  if (request.op === "probe") {
    // A send that is still under way must not look like one that did nothing.
    const wasActing = acting;
    const state = await probe($);
    const stillActing = wasActing || acting;
    const status = stillActing && state.status === "idle" ? "busy" : state.status;
    return { state: { ...state, status, in_turn: state.in_turn || stillActing } };
  }
  if (request.op === "goal") return act($, request);
  if (acting) return { refused: "another request is under way" };
  acting = true;
  try {
    return await act($, request);
  } finally {
    acting = false;
  }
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
  $.state.get(MODE).then(({ value }) => send($, { mode: value }), () => {});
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
    if (interrupted && e.origin.kind !== "plugin" && e.origin.kind !== "task-notification") {
      if (e.turnId === undefined) interrupted = false;
      else typedInTurn.push(e.text);
    }
    return next(e);
  });
  // An agent in the background has turns of its own, which a clear does not cut off.
  on("turn.start", ($, e, next) => {
    if (e.agentId === undefined) {
      moves += 1;
      inTurn = true;
      // Whoever pinned it may have been killed, and nothing waits any more.
      showStatus($, null).catch(() => {});
      if (typedInTurn.includes(e.text)) interrupted = false;
    }
    return next(e);
  });
  on("turn.complete", ($, e, next) => {
    if (e.agentId === undefined) inTurn = false;
    return next(e);
  });
  // A hook on a web tool would keep its calls from moving to the background.
  on("tool.call", { tool: /^(?!Web)/ }, async ($, e, next) => {
    const call = { id: e.tool_use_id, agent: e.agentId, tool: e.tool };
    const answered = new Promise((settle) => calls.set(call.id, Object.assign(call, { settle })));
    try {
      const first = await Promise.race([next(e).then((result) => ({ result })), answered.then((denial) => ({ denial }))]);
      if ("result" in first) return first.result;
      if (first.denial !== null) return { deny: first.denial };
      // Nothing can say Yes to the dialog itself. So the call is made again, and its check then passes.
      call.isAllowed = true;
      return await next(e);
    } finally {
      calls.delete(call.id);
    }
  });
  on("tool.check", { tool: /^(?!Web)/ }, async ($, e, next) => {
    const [verdict, call, input] = [await next(e), calls.get(e.tool_use_id), JSON.stringify(e.input)];
    if (call === undefined) return verdict;
    if (call.isAllowed && verdict.decision === "ask" && input === call.input) return { decision: "allow" };
    if (!call.isSettled) Object.assign(call, { input, asks: verdict.decision === "ask", checkedAt: performance.now() });
    return verdict;
  });
  on("tool.run", { tool: /^(?!Web)/ }, ($, e, next) => {
    const call = calls.get(e.tool_use_id);
    // Its first dialog stays on the screen for as long as it runs.
    if (call?.isAllowed && call.run !== undefined) return call.run;
    const run = next(e);
    if (call !== undefined) Object.assign(call, { isSettled: true, run });
    return run;
  });
  on("command.run", { command: "rate-limit-options" }, async ($, e, next) => {
    const closed = new Promise((close) => (closeLimitMenu = close));
    try {
      return await Promise.race([next(e), closed]);
    } finally {
      closeLimitMenu = null;
    }
  });
  // Esc between turns fires no hook. With text in the box it is about that text.
  on("ui.key", { component: "Prompt", key: "escape" }, ($, e, next) => {
    if (!inTurn && box === "") send($, "escaped").catch(() => {});
    return next(e);
  });
  on("prompt.attachment", { type: "hook_additional_context" }, async ($, e, next) => {
    const said = await next(e);
    if (expansion === null || !said.text?.includes(expansion.shown)) return said;
    const { shown, whole } = expansion;
    expansion = null;
    return { ...said, text: said.text.replace(shown, () => whole) };
  });
  // Shift+Tab fires no hook.
  on("state.set", { plugin: "engine", key: "mode" }, ($, e, next) => {
    send($, { mode: e.value }).catch(() => {});
    return next(e);
  });
  on("session.stop", ($, e, next) => {
    interrupted = true;
    typedInTurn = [];
    return next(e);
  });
  // /handoff is a skill, so that it works without this mod, and a skill typed during a turn waits in the queue with
  // no event. The box emptying is the only sign; the bridge finds out from the transcript what it meant.
  on("prompt.edit", async ($, e, next) => {
    const edited = await next(e);
    box = edited.text;
    noteDraft(box);
    return edited;
  });
  on("prompt.change", ($, e, next) => {
    if (e.origin.kind === "clear" && box.startsWith("/handoff")) send($, { left_box: box }).catch(() => {});
    if (e.text.startsWith("/handoff")) handoffTaken = false;
    box = e.text;
    if (box !== draft.text) noteDraft(box);
    return next(e);
  });
  on("command.run", { command: "handoff" }, ($, e, next) => {
    if (!handoffTaken) return next(e);
    handoffTaken = false;
    return { text: "the checkpoint has been asked for." };
  });
}
