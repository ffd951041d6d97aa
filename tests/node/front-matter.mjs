// Prints the id, title and status of each file named on standard input, as gray-matter reads them.
import { readFileSync } from "node:fs";
import matter from "gray-matter";

const read = (path) => {
  // Strict YAML refuses a bare @, which only these fields have.
  const { data } = matter(readFileSync(path, "utf8").replace(/^(assignee|reporter): @.*$/gm, ""));
  return [data.id, data.title.trim(), data.status];
};
console.log(JSON.stringify(JSON.parse(readFileSync(0, "utf8")).map(read)));
