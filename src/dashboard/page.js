// Everything is added as text nodes, so nothing from an item, an agent or a log can become markup.
"use strict";

function make(tag, className, ...children) {
  const node = document.createElement(tag);
  node.className = className;
  node.append(...children.flat().filter(Boolean));
  return node;
}

function shape(tag, attributes, ...children) {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  Object.entries(attributes).forEach(([name, value]) => node.setAttribute(name, value));
  node.append(...children);
  return node;
}

const byId = (id) => document.getElementById(id);
const usd = (amount) => `$${amount.toFixed(2)}`;
const faint = (...parts) => make("p", "faint", ...parts);
const state = (word) => make("span", `state ${word}`, word.replace("_", " "));
const withCode = (text) => (text ?? "").split("`").map((part, at) => (at % 2 ? make("code", "", part) : part));
const when = (time) => new Date(time).toLocaleString([], { dateStyle: "medium", timeStyle: "short" });

function span(seconds) {
  const [size, unit] = [[86400, "d"], [3600, "h"], [60, "min"]].find(([size]) => seconds >= size) ?? [1, "s"];
  return `${Number((seconds / size).toFixed(1))} ${unit}`;
}

/** Redraws a part only when its data has changed, and keeps what was scrolled. */
const drawn = new Map();
function draw(id, data, build) {
  const key = JSON.stringify(data);
  if (drawn.get(id) === key) return;
  drawn.set(id, key);
  const scrolled = [...byId(id).querySelectorAll(".cards")].map((list) => list.scrollTop);
  byId(id).replaceChildren(...build().flat().filter(Boolean));
  byId(id).querySelectorAll(".cards").forEach((list, at) => (list.scrollTop = scrolled[at] ?? 0));
}

function card(item, className, ...lines) {
  const link = make("a", `card ${className}`, make("p", "", make("b", "", item.id), " ", item.title), ...lines);
  link.href = `#${encodeURIComponent(item.id)}`;
  return link;
}

function needs({ queue, needs_you }) {
  const standstill = queue.reason && make("div", "card alarm", make("p", "", state(queue.state), " ", withCode(queue.reason)),
    faint(queue.until && `Until ${when(queue.until)}. `, withCode(queue.next)));
  const items = needs_you.map((item) => card(item, "alarm", make("p", "", state(item.state), " ", withCode(item.reason)), faint(withCode(item.next))));
  return [make("h2", "", "Needs you"), standstill, make("div", "tiles cards", items), !standstill && !items.length && faint("Nothing.")];
}

function column({ name, total, rows }, running) {
  const cards = rows.map((row) => {
    const live = running.find((job) => job.id === row.id);
    const facts = live ? [live.doing, span(live.seconds), usd(live.cost_usd)] : [row.version, row.attempts > 0 && usd(row.cost_usd), row.reason];
    return card(row, "", faint(state(row.state), " ", withCode(facts.filter(Boolean).join(" · "))));
  });
  const more = total > rows.length && faint(withCode(`${total - rows.length} more are in \`aidlc list\`.`));
  return make("div", "", make("h2", "", `${name} (${total})`), make("div", "cards", cards, more, !total && faint("None.")));
}

/** What the 24 hours before each hour of the last week cost, against the limit on that. */
function spendPlot(spend, limit) {
  const now = Date.now() / 1000;
  const sumTo = (end) => spend.reduce((sum, [at, amount]) => (at <= end && at > end - 86400 ? sum + amount : sum), 0);
  const days = Array.from({ length: 168 }, (_, hour) => sumTo(now - (167 - hour) * 3600));
  const y = (amount) => 110 - (amount / Math.max(limit, ...days, 0.01)) * 92;
  const steps = days.map((amount, hour) => `V${y(amount)}H${((hour + 1) * 320) / 168}`).join("");
  return shape("svg", { viewBox: "0 0 320 128", role: "img", "aria-label": "Spend against the daily limit" },
    shape("path", { class: "area", d: `M0 110${steps}V110Z` }),
    shape("path", { class: "axis", d: "M0 110H320" }),
    shape("path", { class: "limit", d: `M0 ${y(limit)}H320` }),
    shape("text", { x: 0, y: y(limit) - 5 }, `limit ${usd(limit)}`),
    shape("text", { x: 0, y: 124 }, "7 days ago"),
    shape("text", { x: 320, y: 124, "text-anchor": "end" }, `now ${usd(days.at(-1))}`));
}

function timePlot(time) {
  const most = Math.max(...time.map(([, seconds]) => seconds), 0.001);
  return time.flatMap(([name, seconds]) => {
    const bar = make("div", "bar");
    bar.style.width = `${(100 * seconds) / most}%`;
    return [make("div", "spread faint", make("span", "", name), make("span", "", span(seconds))), bar];
  });
}

function figures({ status, releases, spend, time }) {
  const panel = (title, ...parts) => make("div", "", make("h2", "", title), make("div", "card", ...parts));
  const shipped = releases.map(({ text, item, at }) => make("p", "spread", make("span", "", make("b", "", text.replace("released ", "")), ` item ${item}`), make("span", "faint", when(at))));
  return [panel("Releases", shipped.length ? shipped : faint("None yet.")), panel("Spend in 24 hours", spendPlot(spend, status.day.limit_usd)), panel("Where the time went", timePlot(time))];
}

function detail({ item, logs }) {
  const facts = (title, pairs) => [make("h2", "", title), ...Object.entries(pairs).filter(([, text]) => text).map(([name, text]) => make("p", "", make("span", "faint", `${name}: `), text))];
  const { claimed, measured } = item;
  return [
    make("h2", "", `${item.id} ${item.title}`),
    make("p", "", state(item.state), " ", withCode(item.reason)),
    faint(withCode(item.next)),
    faint([usd(item.cost_usd), item.version, item.pr_url].filter(Boolean).join(" · ")),
    claimed && facts("Claimed by the worker", { summary: claimed.summary, criteria: claimed.criteria.map(({ n, met }) => `${n} ${met ? "met" : "not met"}`).join(", "),
      docs: claimed.docs.join("; "), gaps: claimed.gaps.join("; "), confidence: claimed.confidence }),
    measured && facts("Measured by aidlc", { files: measured.files.map((file) => file.path).join(", "), checks: measured.checks_passed.join(", "), "approved by": measured.approved_by }),
    item.timeline.length > 0 && make("h2", "", "Timeline"),
    item.timeline.map((event) => make("p", "", make("span", "faint", `${when(event.at)} ${event.event} `), withCode(event.text))),
    logs.filter((log) => log.text).flatMap((log) => [make("h2", "", `Log: ${log.name}`), make("pre", "", log.text)]),
  ];
}

async function ask(path) {
  const reply = await fetch(path);
  if (!reply.ok) throw new Error(await reply.text());
  return reply.json();
}

async function refresh() {
  try {
    const overview = await ask("overview");
    const { status, board } = overview;
    document.title = status.needs_you.length ? `(${status.needs_you.length}) aidlc` : "aidlc";
    const lastRun = status.driver ? "a run is in progress" : status.last_run ? `last run ${when(status.last_run)}` : "it has never run";
    const spent = `${usd(status.day.spent_usd)} of ${usd(status.day.limit_usd)} in 24 hours`;
    const readTime = overview.backlog_read_at ? ` · backlog read ${when(overview.backlog_read_at)}` : "";
    const summary = ` · ${lastRun} · ${spent}${readTime}`;
    draw("queue", [status.queue, summary], () => [state(status.queue.state), make("span", "faint", summary)]);
    draw("needs", [status.queue, status.needs_you], () => needs(status));
    draw("board", [board, status.running], () => board.map((each) => column(each, status.running)));
    draw("figures", [overview.releases, overview.spend, overview.time, new Date().getHours()], () => figures(overview));
    if (location.hash) {
      const one = await ask(`item?id=${location.hash.slice(1)}`);
      draw("detail", one, () => detail(one));
      if (location.hash && !byId("item").open) byId("item").showModal();
    }
    byId("trouble").hidden = true;
  } catch (error) {
    Object.assign(byId("trouble"), { hidden: false, textContent: `This page is out of date: ${error.message}` });
  }
}

// The cookie now holds the token, so it leaves the address bar and the history.
history.replaceState(null, "", location.pathname + location.hash);
byId("close").onclick = () => byId("item").close();
byId("item").onclose = () => history.replaceState(null, "", location.pathname);
addEventListener("hashchange", refresh);
(async function follow() {
  if (!document.hidden || drawn.size === 0) await refresh();
  setTimeout(follow, 2000);
})();
