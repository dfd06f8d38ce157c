// Keeps a page up to date. Pages work without it: every action is a link or a form.

const PERIOD_MS = 2000;
const OLD_MS = 10_000;
const main = document.querySelector("main");
let readAt = Date.now();

// What the user has typed, chosen or opened is theirs, and so is a form's id against double clicks.
const isUsers = (node, attribute) =>
  (attribute === "open" && node.nodeName === "DETAILS") ||
  (["value", "checked"].includes(attribute) && node.nodeName === "INPUT");

const isSame = (a, b) => a.nodeName === b.nodeName && a.id === b.id;

// Changes only what differs, and moves nothing, so that the focus and any selection stay.
function update(old, fresh) {
  if (old.nodeType !== Node.ELEMENT_NODE) {
    if (old.nodeValue !== fresh.nodeValue) old.nodeValue = fresh.nodeValue;
    return;
  }
  if (old.isEqualNode(fresh) || old.nodeName === "SELECT") return;
  for (const name of new Set([...old.getAttributeNames(), ...fresh.getAttributeNames()])) {
    const value = fresh.getAttribute(name);
    if (isUsers(old, name) || value === old.getAttribute(name)) continue;
    if (value === null) old.removeAttribute(name);
    else old.setAttribute(name, value);
  }
  updateChildren(old, [...fresh.childNodes]);
}

function updateChildren(parent, wanted) {
  const wantedIds = new Set(wanted.map((node) => node.id));
  for (const child of [...parent.children]) {
    if (child.id && !wantedIds.has(child.id)) child.remove();
  }
  const byId = new Map([...parent.children].map((child) => [child.id, child]));
  let next = parent.firstChild;
  for (const fresh of wanted) {
    const known = fresh.id ? byId.get(fresh.id) : null;
    if (known && isSame(known, fresh)) {
      // Those in between make way, and come back further down if they are still wanted.
      while (next && next !== known && known.parentNode) {
        const passed = next;
        next = next.nextSibling;
        passed.remove();
      }
      if (next === known) next = next.nextSibling;
      else parent.insertBefore(known, next);
      update(known, fresh);
    } else if (next && isSame(next, fresh)) {
      const same = next;
      next = next.nextSibling;
      update(same, fresh);
    } else {
      parent.insertBefore(fresh, next);
    }
  }
  while (next) {
    const extra = next;
    next = next.nextSibling;
    extra.remove();
  }
}

function sayAway(why) {
  const notice = document.createElement("p");
  const seconds = Math.round((Date.now() - readAt) / 1000);
  notice.className = "notice held";
  notice.textContent = `Not up to date. ${why} This page is ${seconds} s old, and keeps trying.`;
  updateChildren(document.getElementById("trouble"), [notice]);
}

async function refresh() {
  const headers = { "Poolwright-Renewal": "true" };
  const response = await fetch(location.href, { headers, signal: AbortSignal.timeout(30_000) });
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  const fresh = page.querySelector("main");
  if (!fresh) {
    const isAnotherRun = response.status === 403;
    return sayAway(isAnotherRun ? "The console has a new address." : "The console hit a fault.");
  }
  if (response.redirected) return location.replace(response.url);
  const focused = document.activeElement;
  update(main, fresh);
  if (document.activeElement !== focused) {
    const heir = focused.isConnected ? focused : document.getElementById("heading");
    heir?.focus({ preventScroll: true });
  }
  document.title = page.title;
  readAt = Date.now();
}

// A tab that comes back into view does not wait.
const nextTurn = () =>
  new Promise((resolve) => {
    setTimeout(resolve, PERIOD_MS);
    document.onvisibilitychange = resolve;
  });

async function keepRefreshing() {
  while (main.hasAttribute("data-live")) {
    await nextTurn();
    if (document.hidden) continue;
    const watch = setInterval(() => {
      if (Date.now() - readAt > OLD_MS) sayAway("The console is slow to answer.");
    }, 1000);
    await refresh().catch(() => sayAway("The console does not answer."));
    clearInterval(watch);
  }
}

main.addEventListener("input", ({ target }) => {
  // A plan is of the form as it was previewed.
  const confirm = target.form?.elements.shown;
  if (confirm && target.name !== "reason") {
    confirm.disabled = true;
    target.form.querySelector("[data-when-edited]").hidden = false;
  }
  // So that Back finds the text again.
  if (target.form?.hasAttribute("data-remembered")) {
    const typed = [...new FormData(target.form)].filter(([name, text]) => text && name !== "form");
    history.replaceState(null, "", `?${new URLSearchParams(typed)}`);
  }
});

// Back may bring a page from the browser's memory, with old facts and edits that were never sent.
addEventListener("pageshow", (event) => event.persisted && location.reload());

keepRefreshing();
