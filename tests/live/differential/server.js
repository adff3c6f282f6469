// An MCP server on stdio. `echo` returns its text, and `ask` returns what became of a form.
const send = (message) => console.log(JSON.stringify({ jsonrpc: "2.0", ...message }));
const reply = (id, text) => send({ id, result: { content: [{ type: "text", text }] } });
const tools = ["echo", "ask"].map((name) => ({ name, inputSchema: { type: "object" } }));
const form = { message: "Who is there?", requestedSchema: { type: "object", properties: { name: { type: "string" } } } };
let asking;

require("readline").createInterface({ input: process.stdin }).on("line", (line) => {
  const { id, method, params, result } = JSON.parse(line);
  if (method === "initialize") {
    const serverInfo = { name: "forms", version: "1" };
    send({ id, result: { protocolVersion: params.protocolVersion, capabilities: { tools: {} }, serverInfo } });
  } else if (method === "tools/list") {
    send({ id, result: { tools } });
  } else if (method === "tools/call" && params.name === "echo") {
    reply(id, params.arguments.text);
  } else if (method === "tools/call") {
    asking = { id, words: params.arguments };
    send({ id: `form-${id}`, method: "elicitation/create", params: form });
  } else if (!method) {
    // The call's arguments give a marker for each action.
    reply(asking.id, `${asking.words[result?.action]} ${JSON.stringify(result?.content)}`);
  } else if (id !== undefined) {
    send({ id, error: { code: -32601, message: "Method not found" } });
  }
});
