// Takes Node.js out of the `ctxswitch` on the PATH, for settings that call it by name. All works without this step.
//
// The launcher becomes a shell's `exec`, and not a link to the binary. Through a link, `ctxswitch install` would give
// the hooks the launcher's own path, and an upgrade with --ignore-scripts would put Node.js back behind it.
"use strict";

const fs = require("node:fs");
const path = require("node:path");

// Windows and the other package managers wrap the launcher in a script that names Node.js. A local install may be moved.
const { npm_config_global: isGlobal, npm_config_user_agent: agent = "" } = process.env;
if (process.platform !== "win32" && isGlobal === "true" && agent.startsWith("npm/")) {
  try {
    const quoted = `'${require("./locate.js").binary().replaceAll("'", "'\\''")}'`;
    const launcher = path.join(__dirname, "bin", "ctxswitch");
    // Called through a link with another name, it passes that name on, which only bash can do.
    const renamed = `[ "\${0##*/}" = ctxswitch ] || exec bash -c 'exec -a "$0" "$@"' "\${0##*/}" ${quoted} "$@"`;
    fs.writeFileSync(`${launcher}.new`, `#!/bin/sh\n${renamed}\nexec ${quoted} "$@"\n`, { mode: 0o755 });
    fs.renameSync(`${launcher}.new`, launcher);
  } catch (error) {
    console.error(`ctxswitch: ${error.message}`);
  }
}
