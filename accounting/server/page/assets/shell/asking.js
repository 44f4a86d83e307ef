// Asking the server, and showing that the page is waiting for it or has been refused.

// A request that failed. Its message is a sentence for the reader. `status` is 0 with no reply.
class RequestError extends Error {
  constructor(reason, status) {
    super(capitalised(reason));
    this.status = status;
  }
}

const UNAUTHORISED = 401;

// The reply to a request. One that fails throws a `RequestError` with the server's reason.
async function checkedFetch(address, options) {
  let reply;
  try {
    reply = await fetch(address, options);
  } catch (error) {
    if (options.signal?.aborted) throw error;
    throw new RequestError("the server cannot be reached.", 0);
  }
  if (reply.ok) return reply;
  // A proxy's own error is not JSON.
  const problem = await reply.json().catch(() => null);
  options.signal?.throwIfAborted();
  const reason = problem?.detail || `the server answered with the status ${reply.status}.`;
  throw new RequestError(reason, reply.status);
}

// JSON from a route, with no sign of waiting. A token that no longer counts brings up the form.
async function askQuietly(path, params, signal) {
  try {
    const reply = await checkedFetch(apiAddress(path, params), { signal });
    const answer = await reply.json();
    signal?.throwIfAborted();
    return answer;
  } catch (error) {
    if (error.status === UNAUTHORISED) showSignIn(error.message);
    throw error;
  }
}

let questionsUnderWay = 0;

// JSON from a route such as "v1/usage". Meanwhile the page shows that it is busy.
async function ask(path, params, signal) {
  questionsUnderWay += 1;
  byId("busy-bar").hidden = false;
  try {
    return await askQuietly(path, params, signal);
  } finally {
    questionsUnderWay -= 1;
    byId("busy-bar").hidden = questionsUnderWay === 0;
  }
}

// Says what went wrong, above the view. A fault of the page's own also goes to the console.
function showProblem(error) {
  if (error.name === "AbortError" || error.status === UNAUTHORISED) return;
  let text = error.message;
  if (!(error instanceof RequestError)) {
    console.error(error);
    text = `The page has failed: ${text}`;
  }
  byId("page-problem-text").textContent = text;
  byId("page-problem").hidden = false;
}

// A view may also ask from a listener, where nobody awaits the answer.
addEventListener("unhandledrejection", (event) => {
  event.preventDefault();
  showProblem(event.reason);
});
