// Prints a pair "FILE IMPORTED" for each file of a Rust crate that names something of another.
// Usage: node scripts/imports.js crates/NAME/src

import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";

const folder = process.argv[2];
const files = readdirSync(folder, { recursive: true }).filter((file) => file.endsWith(".rs"));

/** The path of a file's module, such as `crate::store::live`. */
function moduleOf(file) {
  const names = file.replace(/\.rs$/, "").split(/[\\/]/);
  return ["crate", ...names.filter((name) => name !== "mod" && name !== "lib")].join("::");
}

/** The paths in a `use` tree, with its braces multiplied out from the inside. */
function pathsIn(tree) {
  let text = tree.replace(/\s+as\s+\w+/g, "").replace(/\s/g, "");
  const innermost = /([\w:]*)\{([^{}]*)\}/;
  while (innermost.test(text)) {
    text = text.replace(innermost, (_, prefix, list) =>
      list
        .split(",")
        .filter(Boolean)
        .map((name) => prefix + name)
        .join(","),
    );
  }
  return text.split(",");
}

/** The file that holds `path`, as seen from the module `from`, or nothing for another crate. */
function fileOf(path, from) {
  const names = path.split("::").filter((name) => name !== "self");
  let scope = from.split("::");
  if (names[0] === "crate") scope = [names.shift()];
  else if (names[0] !== "super" && !modules.has(`${from}::${names[0]}`)) return undefined;
  for (const name of names) {
    const next = name === "super" ? scope.slice(0, -1) : [...scope, name];
    if (!modules.has(next.join("::"))) break;
    scope = next;
  }
  return modules.get(scope.join("::"));
}

const modules = new Map(files.map((file) => [moduleOf(file), file]));
for (const file of files) {
  const code = readFileSync(join(folder, file), "utf8")
    .replace(/^\s*\/\/.*$/gm, "")
    // In a test module that stands in a file, `super` is that file itself.
    .replace(/^mod tests \{[\s\S]*/m, (tests) => tests.replaceAll("super::", "self::"))
    .replace(/pub\(in [\w:]+\)/g, "");
  const imported = [...code.matchAll(/\buse ([^;]+);/g)].flatMap((use) => pathsIn(use[1]));
  const named = code.replace(/\buse [^;]+;/g, "").match(/\b[a-z_0-9]+(::\w+)+/g) ?? [];
  for (const other of new Set([...imported, ...named].map((p) => fileOf(p, moduleOf(file))))) {
    if (other && other !== file) console.log(file, other);
  }
}
