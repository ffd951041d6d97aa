// Lists the tools, reads the work and sets TASK-1's status with the official MCP client, and prints what it got.
// Usage: mcp.mjs STATUS (URL | COMMAND ARGUMENT...), with the key in DOCKET_KEY.
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StdioClientTransport } from "@modelcontextprotocol/sdk/client/stdio.js";
import { StreamableHTTPClientTransport } from "@modelcontextprotocol/sdk/client/streamableHttp.js";

const [status, command, ...args] = process.argv.slice(2);
const requestInit = { headers: { Authorization: `Bearer ${process.env.DOCKET_KEY}` } };
const client = new Client({ name: "test", version: "1" });
await client.connect(
  command.startsWith("http")
    ? new StreamableHTTPClientTransport(new URL(command), { requestInit })
    : new StdioClientTransport({ command, args, env: process.env }),
);
const { tools } = await client.listTools();
const work = await client.callTool({ name: "list_work", arguments: { repo: "shop", kind: "task", limit: 10 } });
const changed = await client.callTool({
  name: "update_task_status",
  arguments: { repo: "shop", task_id: "TASK-1", status },
});
console.log(JSON.stringify({ tools, work, changed }));
await client.close();
