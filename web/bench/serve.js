// Dawn, with the toggles on the command line, and a loop that answers the Python benchmark.
import { createInterface } from "node:readline";
import { create } from "webgpu";

export const gpu = create(process.argv[2] ? [`enable-dawn-features=${process.argv[2]}`] : []);

/** Each line of standard input is a JSON request, and gets one line in reply. */
export async function serve(requests, around = (answer) => answer()) {
  for await (const line of createInterface({ input: process.stdin })) {
    const [name, argument] = JSON.parse(line);
    const reply = await around(async () => requests[name](argument)).then(
      (value) => ({ value }),
      (error) => ({ error: error.message }),
    );
    process.stdout.write(JSON.stringify(reply) + "\n");
  }
  process.exit(0); // Dawn would keep the process alive.
}
