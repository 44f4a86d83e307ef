// The view Tasks. With `id` in its address it shows one task, and otherwise a search.
//
// `source` narrows the id. `attempt` picks out one allocation, and `at` a moment of its wait.

const TOO_MANY_TASKS = 400; // The statuses of the replies to an id that fits no one task.
const NO_SUCH_TASK = 404;

const taskTimeline = new TimelineViewer((source, id) => addressOf("tasks", { id, source }));
byId("task-timeline").append(taskTimeline.node);

// The task whose story is on the page, or null. It stays while the reader only picks another
// attempt or moment, so that its story and its timeline are not asked for again. Beside the fields
// of `tasksOfAttempts` it has `isOnlyMatch`, and `hasTimeline` once that is drawn.
let shownTask = null;

const taskAskedFor = (params) => queryText({ id: params.get("id"), source: params.get("source") });

// The answer for one part of a task's page, or null if there is none. The element with the id
// `placeId` says meanwhile that it is awaited, and then any reason for a failure. So the other
// parts stay in view.
async function askForPartOfTask(placeId, path, question, signal) {
  const say = (text, attributes) => byId(placeId).replaceChildren(element("p", attributes, text));
  say("Reading the records…", { class: "quiet", role: "status" });
  try {
    const answer = await ask(path, question, signal);
    byId(placeId).replaceChildren();
    return answer;
  } catch (error) {
    if (signal.aborted || !(error instanceof RequestError)) throw error;
    if (error.status === UNAUTHORISED) throw error;
    say(error.message, { class: "notice", role: "alert" });
    return null;
  }
}

async function showTaskTimeline(task, signal) {
  byId("task-timeline").hidden = true;
  setText("task-timeline-heading", "Timeline");
  setText("task-timeline-note", "");
  const question = { id: task.id, source: task.source };
  const timeline = await askForPartOfTask("task-timeline-state", "page/timeline", question, signal);
  if (!timeline) return;
  task.hasTimeline = true;
  if (!timeline.tasks.length) {
    setText("task-timeline-note", "Too little is known of its times to draw it.");
    return;
  }
  const others = distinct(timeline.tasks.map((attempt) => attempt.task_id));
  const below = others.filter((id) => id !== task.id).length;
  if (below) {
    const counted = below === 1 ? "1 task" : `${formatNumber(below)} tasks`;
    setText("task-timeline-heading", `Timeline, with ${counted} under it`);
  }
  setText("task-timeline-note", timeline.note);
  byId("task-timeline").hidden = false;
  taskTimeline.show(timeline);
}

// The attempt that an address picks out. By default it is the last whose wait is known.
function attemptPickedOut({ id: taskId, attempts }, params) {
  const withId = (id) => attempts.find((attempt) => attempt.allocation_id === id);
  const named = params.get("id") === taskId ? undefined : withId(params.get("id"));
  const lastToWait = attempts.findLast((attempt) => attempt.wait);
  return withId(params.get("attempt")) ?? named ?? lastToWait ?? attempts.at(-1);
}

// The one task that an address means. If there is no such one, the page says so, and this is null.
async function findTask(params, signal) {
  const id = params.get("id");
  let attempts;
  try {
    attempts = await ask("page/task", { id, source: params.get("source") }, signal);
  } catch (error) {
    signal.throwIfAborted();
    if (error.status === NO_SUCH_TASK) drawMissingTask(id, error.message);
    else if (error.status !== TOO_MANY_TASKS) throw error;
    else await navigate("tasks", { q: id, source: params.get("source") }, { replace: true });
    return null;
  }
  const tasks = tasksOfAttempts(attempts.map(readAttempt));
  if (tasks.length === 1) return { ...tasks[0], isOnlyMatch: true };
  const isPicked = (attempt) => attempt.allocation_id === params.get("attempt");
  const withThatAttempt = tasks.filter((task) => task.attempts.some(isPicked));
  if (withThatAttempt.length === 1) return withThatAttempt[0];
  drawTaskChoices(tasks);
  return null;
}

// Forgets the shown task, unless the reader has only gone on to another of its attempts or moments.
function leaveTask(leftParams) {
  const { name, params } = currentAddress();
  const isSameTask = name === "tasks" && taskAskedFor(params) === taskAskedFor(leftParams);
  const isReloaded = params.toString() === leftParams.toString();
  if (!isSameTask || isReloaded || !shownTask?.isOnlyMatch) shownTask = null;
}

async function showTask(params, signal) {
  signal.addEventListener("abort", () => leaveTask(params));
  if (!shownTask) {
    byId("task-choices").hidden = true;
    byId("task-story").hidden = true;
    setTaskTitle(params.get("id"));
    scrollTo(0, 0);
    byId("task-title").focus({ preventScroll: true });
    const found = await findTask(params, signal);
    if (!found) return;
    shownTask = found;
    drawTaskStory(found, params.get("id"), attemptPickedOut(found, params));
  }
  const task = shownTask;
  document.title = pageTitle(attemptTitle(task.attempts.at(-1)), "Tasks");
  await Promise.all([
    showTaskWait(task, attemptPickedOut(task, params), params.get("at"), signal),
    task.hasTimeline || showTaskTimeline(task, signal),
  ]);
}

registerView({
  name: "tasks",
  show(params, signal) {
    const isOneTask = Boolean(params.get("id"));
    byId("tasks-finder").hidden = isOneTask;
    byId("task-page").hidden = !isOneTask;
    return isOneTask ? showTask(params, signal) : showTaskSearch(params, signal);
  },
});
