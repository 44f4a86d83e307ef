// Days, and the periods by which the pivot can group them. A day is a text, as in "2026-03-01".

const PERIODS = ["day", "week", "month"];
const DAY_MS = 86400e3;

const isPeriod = (grouping) => PERIODS.includes(grouping);

// The day of a date, in UTC.
const isoDay = (date) => date.toISOString().slice(0, "YYYY-MM-DD".length);
const addDays = (day, count) => isoDay(new Date(Date.parse(day) + count * DAY_MS));
const countDays = (first, last) => (Date.parse(last) - Date.parse(first)) / DAY_MS + 1;

// The name of the day, week or month that a day lies in. A week is named for its Monday.
function periodOf(day, period) {
  if (period === "day") return day;
  if (period === "month") return day.slice(0, "YYYY-MM".length);
  const daysSinceMonday = (new Date(day).getUTCDay() + 6) % 7;
  return addDays(day, -daysSinceMonday);
}

// The period that gives so many days a readable number of bars. It is null if they are too few.
function periodForDays(dayCount) {
  if (dayCount > 120) return "month";
  return dayCount > 2 ? "day" : null;
}
