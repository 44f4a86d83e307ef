// Who is looking: their profile, signing in and out, and their choice of theme.

const PROFILE_LIFETIME_MS = 5 * 60 * 1000;
const THEME_KEY = "accounting-theme";

let profile = null; // The answer of page/profile.
let profileReadAt = 0;

// Reads the profile, unless that was done lately. Its `today` and its months grow old.
async function refreshProfile(signal) {
  if (Date.now() - profileReadAt < PROFILE_LIFETIME_MS) return;
  profile = await ask("page/profile", null, signal);
  profileReadAt = Date.now();
  setTimeZone(profile.timezone);
  byId("account-name").textContent = profile.username ?? profile.signed_in_as;
  byId("account-role").textContent = roleInWords();
  byId("account").title = `Signed in as ${profile.signed_in_as}: ${roleInWords()}`;
  byId("account").hidden = false;
  byId("view-links").hidden = false;
  byId("sign-out").hidden = !profile.can_sign_out;
}

// The present by the ledger's clock, in milliseconds. The reader's own clock may be wrong.
const ledgerTime = () => Date.parse(profile.now) + (Date.now() - profileReadAt);

// These decide only what the page offers and says. The server decides what it sends.
const isAdministrator = () => profile.username === null;
const isManager = () => profile.managed_units.length > 0;
const seesEveryonesJobs = () => isAdministrator() || profile.open_queue;

function roleInWords() {
  if (isAdministrator()) return "Administrator";
  if (isManager()) return `Manager of ${profile.managed_units.join(", ")}`;
  return "User";
}

// Puts the form in place of all else. A reader who was signed in is told why they no longer are.
function showSignIn(reason) {
  leaveView();
  for (const id of ["all-views", "view-links", "account", "sign-out", "page-problem"]) {
    byId(id).hidden = true;
  }
  if (profile) setText("sign-in-problem", `You have been signed out. ${reason}`);
  document.title = pageTitle("Sign in");
  byId("sign-in").hidden = false;
  byId("sign-in-token").focus();
  document.body.dataset.ready = "sign-in";
}

// Signing in or out loads the page anew, so that nothing of the last reader's stays in it.
async function signIn(event) {
  event.preventDefault();
  const token = byId("sign-in-token").value.trim();
  if (!/^[!-~]+$/.test(token)) {
    setText("sign-in-problem", "That is not a token. Paste it alone, with nothing around it.");
    return;
  }
  try {
    const headers = { Authorization: `Bearer ${token}` };
    await checkedFetch("page/sign-in", { method: "POST", headers });
    location.reload();
  } catch (error) {
    setText("sign-in-problem", error.message);
  }
}

async function signOut() {
  await checkedFetch("page/sign-out", { method: "POST" });
  history.replaceState(null, "", location.pathname);
  location.reload();
}

// Brings back the theme that the reader last chose, and remembers their next choice.
function rememberTheme() {
  let storage;
  try {
    storage = localStorage;
  } catch {
    return; // The browser keeps nothing for this site.
  }
  const chosen = storage.getItem(THEME_KEY);
  if (chosen) setTheme(chosen === "dark");
  byId("theme").addEventListener("click", () => {
    storage.setItem(THEME_KEY, document.documentElement.dataset.theme);
  });
}
