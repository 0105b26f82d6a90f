// The client as a user gets it: packed, then installed into an empty project.

import { execFileSync } from "node:child_process";
import { readdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { CLIENT_FOLDER, scratchFolder } from "./service.js";

/** Returns the project's folder. */
export function installPackedClient() {
  const project = scratchFolder();
  const npm = (cwd, ...words) => execFileSync("npm", words, { cwd, stdio: "pipe" });
  npm(CLIENT_FOLDER, "pack", "--ignore-scripts=false", "--pack-destination", project);
  const [tarball] = readdirSync(project);
  writeFileSync(join(project, "package.json"), '{"type":"module"}');
  npm(project, "install", "--offline", "--no-audit", "--no-fund", `./${tarball}`);
  return project;
}
