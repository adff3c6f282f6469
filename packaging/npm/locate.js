"use strict";

const fs = require("node:fs");
const os = require("node:os");
const path = require("node:path");

const { version, optionalDependencies } = require("./package.json");

const name = `ctxswitch-${process.platform}-${process.arch}`;

/** pnpm keeps a package in a folder that is named for its version, and a link to it that is not. */
function withoutVersion(folder) {
  const store = path.resolve(folder, "../../..");
  const link = path.join(store, "node_modules", name);
  const leadsThere = fs.existsSync(link) && fs.realpathSync(link) === folder;
  return path.basename(store) === ".pnpm" && leadsThere ? link : folder;
}

/** The native binary. It gives the hooks the path that it was called by, so this is the most lasting one. */
exports.binary = function () {
  if (!(name in optionalDependencies)) {
    throw new Error(`there is no binary for ${process.platform} on ${process.arch}. Build it from source with cargo.`);
  }
  let manifest;
  try {
    manifest = require.resolve(`${name}/package.json`);
  } catch {
    throw new Error(`the package ${name}, which holds the binary, is missing. Install both, without --omit=optional.`);
  }
  const found = require(manifest).version;
  if (found !== version) {
    throw new Error(`this is version ${version}, but ${name} is ${found}. Install the same version of both.`);
  }
  const file = process.platform === "win32" ? "ctxswitch.exe" : "ctxswitch";
  return path.join(withoutVersion(path.dirname(manifest)), "bin", file);
};

/** Whether the path is in the cache of `npx`, `pnpm dlx` or `bunx`, or has the version in it. */
exports.isTemporary = function (binary) {
  return binary.split(path.sep).some((part) => /^(_npx$|dlx(-|$)|bunx-)/.test(part) || /^ctxswitch-.*(@|-npm-)/.test(part));
};

/** The hooks keep the binary's path, so one that an upgrade or a cleared cache would remove is copied out first. */
exports.lastingCopy = function (binary) {
  const data = process.env.XDG_DATA_HOME || path.join(os.homedir(), ".local", "share");
  const copy = path.join(data, "ctxswitch", path.basename(binary));
  fs.mkdirSync(path.dirname(copy), { recursive: true });
  fs.copyFileSync(binary, `${copy}.${process.pid}`);
  fs.renameSync(`${copy}.${process.pid}`, copy);
  return copy;
};
