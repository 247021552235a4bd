// Runs in Firefox or Deno: makes each call that the server hands it, and sends back the outcome.

for (let outcome = {}; ; ) {
  const response = await fetch("/next", { method: "POST", body: JSON.stringify(outcome) });
  const [path, name, parameters] = await response.json();
  try {
    outcome = { result: await (await import(path))[name](...parameters) };
  } catch (error) {
    outcome = { error: `${error}\n${error?.stack}` };
  }
}
