// A task's story: its heading, its figures, and each of its attempts.

const MAX_ATTEMPTS_UNFOLDED = 3; // Of more, only the one that is picked out is unfolded.

// The tasks to which some attempts belong. Each has its attempts, oldest first.
function tasksOfAttempts(attempts) {
  const tasks = new Map();
  for (const attempt of attempts) {
    const { source, task_id: id } = attempt;
    const key = JSON.stringify([source, id]);
    if (!tasks.has(key)) tasks.set(key, { source, id, attempts: [] });
    tasks.get(key).attempts.push(attempt);
  }
  return [...tasks.values()];
}

function setTaskTitle(title, ...beside) {
  byId("task-title").replaceChildren(userText(title), ...beside);
}

// Offers the tasks that an id fits, each by its last attempt.
function drawTaskChoices(tasks) {
  const latest = tasks.map((task) => task.attempts.at(-1)).sort((a, b) => b.began - a.began);
  const hasSeveralSources = distinct(tasks.map((task) => task.source)).length > 1;
  const link = (attempt, title) => {
    const source = hasSeveralSources ? [" in ", userText(attempt.source)] : [];
    return element("a", { href: addressOfAttempt(attempt) }, title, ...source);
  };
  const heading = element("h2", null, `${tasks.length} tasks fit this. Which do you mean?`);
  byId("task-choices").replaceChildren(heading, attemptsTable(latest, link));
  byId("task-choices").hidden = false;
}

function drawMissingTask(id, reason) {
  const search = element("a", { href: addressOf("tasks", { q: id }) }, "Search for it");
  byId("task-choices").replaceChildren(emptyState("No such task", `${reason} `, search));
  byId("task-choices").hidden = false;
}

// A card with the total length of some steps, of which there is one for each attempt that has it.
function stepsCard(name, steps) {
  const known = steps.filter((step) => step.seconds !== null);
  let figure = formatDuration(sum(known.map((step) => step.seconds)));
  let remark = steps.some((step) => step.end === null) ? "so far" : "";
  if (!known.length) figure = steps.length ? "Unknown" : "–";
  else if (known.length < steps.length) remark = "without those of unknown length";
  return headlineCard(name, figure, cardRemark(remark));
}

function taskCards({ attempts }) {
  const [day, time] = stepTime(attempts[0].began).split(" ");
  // Every attempt has a wait, even if the ledger does not know it.
  const unknownWait = { seconds: null };
  const waits = attempts.map((attempt) => attempt.wait ?? unknownWait);
  const holds = attempts.map((attempt) => attempt.hold).filter(Boolean);
  return [
    headlineCard("Began", capitalised(day), cardRemark(time && `${time}, ${profile.timezone}`)),
    headlineCard("Attempts", formatNumber(attempts.length)),
    stepsCard("Waited", waits),
    stepsCard("Held", holds),
  ];
}

// One attempt, folded under a line that sums it up. Its details are drawn when it is unfolded.
function foldedAttempt(task, attempt, number, isUnfolded) {
  const lengths = [];
  if (attempt.wait) lengths.push(`waited ${stepLength(attempt.wait)}`);
  if (attempt.hold) lengths.push(`held ${stepLength(attempt.hold)}`);
  const summary = element(
    "summary",
    null,
    element("strong", null, `Attempt ${number}`),
    " ",
    stateBadge(attempt),
    " ",
    element("span", { class: "quiet" }, lengths.join(", ")),
  );
  const fold = element("details", { class: "task-attempt" }, summary);
  const addressOfOtherTask = (source, id) => id !== task.id && addressOf("tasks", { id, source });
  const fill = () => fold.append(attemptDetails(attempt, addressOfOtherTask));
  fold.open = isUnfolded;
  if (isUnfolded) fill();
  else fold.addEventListener("toggle", fill, { once: true });
  return fold;
}

// Draws the story of the task that was asked for as `askedId`. One attempt is picked out.
function drawTaskStory(task, askedId, picked) {
  const { attempts, id, source } = task;
  const last = attempts.at(-1);
  setTaskTitle(attemptTitle(last), " ", stateBadge(last));
  const subtitle = ["Task ", userText(id), " of ", userText(last.username)];
  subtitle.push(" in ", userText(source));
  if (last.parent_id !== null) subtitle.push(" · part of ", taskLink(last.parent_id, source));
  byId("task-subtitle").replaceChildren(...subtitle);

  // A link to a parent that has no record may lead to a task whose id only begins the same.
  const isNamed = ({ allocation_id, name }) => [id, allocation_id, name].includes(askedId);
  const inexact = ["No task has the id ", userText(askedId), ". It fits only this one."];
  byId("task-inexact").replaceChildren(...inexact);
  byId("task-inexact").hidden = attempts.some(isNamed);

  byId("task-figures").replaceChildren(...taskCards(task));
  const areFew = attempts.length <= MAX_ATTEMPTS_UNFOLDED;
  const folds = attempts.map((attempt, index) =>
    foldedAttempt(task, attempt, index + 1, areFew || attempt === picked),
  );
  byId("task-attempts").replaceChildren(...folds);
  byId("task-attempts").classList.toggle("many", !areFew);
  byId("task-story").hidden = false;
  const pickedFold = folds[attempts.indexOf(picked)];
  byId("task-attempts").scrollTop = pickedFold.offsetTop;
}
