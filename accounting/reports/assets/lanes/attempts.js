// Attempts and their steps, as reports/lanes.py writes them for a page.

const WAIT_STEP = "QUEUED";
const HOLD_STEP = "ALLOCATED";

// The kinds of bar. Each reaches from `top` to `bottom`, measured from the middle of its row.
const WAIT_BAR = { name: "Waiting", colour: "#f3b877", top: -0.4, bottom: 0.4 };
const HOLD_BAR = { name: "Holding", colour: BLUE, top: -0.4, bottom: 0.4 };
const PHASE_BAR = { name: "Phase", colour: "#7fe0bd", top: 0.22, bottom: 0.38 };
const BAR_KINDS = [WAIT_BAR, HOLD_BAR, PHASE_BAR];

// A step, from the array that is `PageStep`. Its times are in microseconds, or null if unknown.
function readStep([eventType, start, end, seconds, outcome, isEndInferred]) {
  const step = { kind: PHASE_BAR, name: eventType, start, end, seconds, outcome, isEndInferred };
  if (eventType === WAIT_STEP) Object.assign(step, { kind: WAIT_BAR, name: "Wait" });
  if (eventType === HOLD_STEP) Object.assign(step, { kind: HOLD_BAR, name: "Hold" });
  return step;
}

// An attempt, with the fields of Python's `Attempt`. It has a `wait` and a `hold` if they are
// among its steps, and `began` is the first time that is known of it.
function readAttempt(fields) {
  const steps = fields.steps.map(readStep);
  const times = steps.flatMap((step) => [step.start, step.end]).filter((time) => time !== null);
  return {
    ...fields,
    steps,
    wait: steps.find((step) => step.kind === WAIT_BAR),
    hold: steps.find((step) => step.kind === HOLD_BAR),
    began: times.length ? Math.min(...times) : null,
  };
}

const attemptTitle = (attempt) => attempt.name ?? attempt.task_id;

// Whether an attempt that still waits is blocked at its last sign of life.
function isStillBlocked({ wait, eligible_time: eligible, blocked_by: blocker }) {
  if (wait.outcome !== null) return false;
  return eligible === null ? blocker !== null : eligible > wait.start + 1e6 * wait.seconds;
}

// What has become of an attempt, in a word.
function attemptState(attempt) {
  const { wait, hold, outcome, silent } = attempt;
  if (silent) return "silent";
  if (outcome) return outcome;
  if (hold) return hold.end === null ? "running" : "ended";
  if (!wait) return "unknown";
  if (wait.end === null) return isStillBlocked(attempt) ? "blocked" : "pending";
  return wait.outcome;
}

// A step's length as text. It is empty for a step that the attempt does not have.
function stepLength(step) {
  if (!step) return "";
  if (step.seconds === null) return "unknown";
  return formatDuration(step.seconds);
}

// A time in microseconds, or null, as text.
const stepTime = (time) => (time === null ? "unknown" : localTime(time / 1000));
