// The review page. It chooses which case the reviewer has open, and keeps that and the queue beside it up to date.

import { get, post } from "./api.js";
import { button } from "./controls.js";
import { empty, failure, fill, h, loading, refill, say } from "./dom.js";
import { filterBar, isChosen } from "./filters.js";
import { handOver } from "./handing.js";
import { correctionOf, isCorrectable, isForCaller, itemsOf, openReview } from "./items.js";
import { kept } from "./kept.js";
import { Lease } from "./lease.js";
import { panelKeys } from "./panel.js";
import { PAGE, queueList } from "./queue.js";
import { recentBar } from "./recent.js";
import { present } from "./stage.js";
import { caseAddress, reviewAddress, reviewPath } from "./values.js";

// How long a question is hidden after a ruling, since the queue can lag. If it is still open then, it comes back.
const HIDDEN_FOR = 10_000;

/** Sets the number of open cases in the navigation bar. */
export function showWaiting(count) {
  fill(document.getElementById("waiting"), count.toLocaleString("en")).hidden = !count;
}

function nothingToShow({ open, matching }) {
  if (!open)
    return empty("Nothing to review", "A case appears here when the app abstains, or draws an answer for audit.");
  if (!matching) return empty("No case matches", "Each word of a search must stand in the id, the case or a value.");
  return empty("No case is free for you", "The others are with somebody else, or you have skipped or ruled on them.");
}

class ReviewPage {
  found = { open: 0, matching: 0, reviews: [] }; // the queue's page, as the server last gave it
  shown = null; // what `present` gave for the open item, and `hasLeft`
  hasStarted = false;
  isChoosing = true; // whether a case is being fetched
  turn = 0; // counts the choices of a case, so that a slow one cannot replace a later one
  loads = 0; // and likewise the requests for the queue
  drawnLoad = 0;
  ruledAt = new Map(); // by the key of each item that was just ruled on
  interrupted = null; // the item that was open before a correction
  problem = h("div");
  stage = h("div.stage", loading());

  constructor({ root, app, argument, signal }) {
    [this.app, this.signal] = [app, signal];
    this.keptPlace = kept(app, "place");
    this.place = { filters: {}, page: 0, ...this.keptPlace.read() }; // and the open item's case and question
    if (this.place.case !== argument) this.place = { filters: this.place.filters, page: 0 };
    this.lease = new Lease(signal);
    this.lease.onChange = () => this.shown?.panel.settle();
    this.filters = filterBar(this.place.filters, (filters) => this.attempt(() => this.filter(filters)));
    this.list = queueList(
      app,
      (item) => this.show(this.items.find((one) => one.key === item.key) ?? item),
      (page) => this.attempt(() => this.turnTo(page)),
    );
    this.recent = recentBar(app, (record) => this.attempt(() => this.correct(record)), signal);
    this.work = h("div.stack", this.recent.element, this.stage);
    fill(root, this.problem, this.filters.element, this.list.element, this.work);
  }

  get item() {
    return this.shown?.panel.item;
  }

  get items() {
    return this.found.reviews.flatMap((review) => this.chosenIn(review));
  }

  chosenIn(review) {
    const isHidden = ({ key }) => Date.now() - this.ruledAt.get(key) < HIDDEN_FOR;
    return itemsOf(review).filter((item) => !isHidden(item) && isChosen(this.place.filters, item));
  }

  /** Runs a step that the reviewer asked for, and tells of its failure. */
  async attempt(step) {
    try {
      await step();
    } catch (error) {
      say("red", error.message);
    }
  }

  /** Opens the case `name` or the next, and from then on keeps the page up to date. A failure shows until it has passed. */
  async poll(name) {
    try {
      await (this.hasStarted ? this.refresh() : this.start(name));
      this.hasStarted = true;
      fill(this.problem);
    } catch (error) {
      refill(this.problem, failure(error));
      if (!this.shown) fill(this.stage);
    }
  }

  keepPlace(changes) {
    this.place = { ...this.place, ...changes };
    if (this.signal.aborted) return;
    this.keptPlace.write(this.place);
    history.replaceState(null, "", this.place.case ? reviewAddress(this.place.case) : "#/review");
  }

  drawList() {
    this.list.draw(this.found, this.items, this.item?.key, this.place.page);
  }

  /** Puts an item on the stage, or with none says why there is none. */
  show(item) {
    if (this.signal.aborted) return;
    const { app, lease } = this;
    this.turn++;
    this.isChoosing = false;
    if (!item?.standing) lease.releaseUnless(item?.review.case);
    const onSent = (state) => this.attempt(() => this.afterRuling(item, state));
    this.shown = item && present(this.stage, { app, item, lease, actions: this.actionsFor(item), onSent });
    if (!item) refill(this.stage, nothingToShow(this.found));
    this.keepPlace({ case: item?.review.case, question: item?.question, isCorrection: Boolean(item?.standing) });
    this.drawList();
    if (item) this.scrollToCase();
  }

  /** On a phone the filters and the list stand above the case, and are scrolled away unless they are in use. */
  scrollToCase() {
    this.list.reveal();
    const isBelowList = matchMedia("(max-width: 800px)").matches;
    const isFiltering = this.filters.element.contains(document.activeElement);
    scrollTo(0, isBelowList && !isFiltering ? this.work.offsetTop - 12 : 0);
  }

  actionsFor(item) {
    if (item.standing) return button("Leave it as it is", () => this.attempt(() => this.resume()), "Escape");
    return [
      button("Skip", () => this.attempt(() => this.skip()), "s"),
      button("Hand over", () => this.attempt(() => this.handOver()), "h"),
    ];
  }

  /** Shows the item that `find` resolves to, unless the reviewer has chosen another meanwhile. */
  async choose(find) {
    const mine = ++this.turn;
    const isWanted = () => mine === this.turn && !this.signal.aborted;
    this.isChoosing = true;
    try {
      const item = await find(isWanted);
      if (isWanted()) this.show(item || null);
    } finally {
      if (isWanted()) this.isChoosing = false;
    }
  }

  async nextFree(isWanted) {
    const review = await this.lease.next(this.place.filters, isWanted);
    if (!review) await this.load(); // its counts say why
    const items = [...this.chosenIn(review), ...itemsOf(review)];
    return items.find((item) => isForCaller(this.app, item)) ?? items[0];
  }

  /** A case's item as it is now: the named question if that is open, else its correction if wanted, else another. */
  async itemOf({ case: name, question, isCorrection }) {
    const items = itemsOf(await openReview(name));
    const open = items.find((item) => item.question === question && !this.ruledAt.has(item.key));
    if (open || !isCorrection) return open ?? items.find((item) => isForCaller(this.app, item)) ?? items[0];
    const found = await get(`cases/${encodeURIComponent(name)}`);
    return found.revisions.length && isCorrectable(found.revisions, question) ? correctionOf(found, question) : null;
  }

  async start(name) {
    await this.load();
    await this.choose(async (isWanted) => {
      const item = name && (await this.itemOf({ ...this.place, case: name }));
      if (name && !item) say("amber", h("a", { href: caseAddress(name) }, "That case"), " has no open review.");
      return item || this.nextFree(isWanted);
    });
  }

  /** Goes on from a case. Past the first page a reviewer works down the list, and on it the queue chooses. */
  async advance(from, below = this.rowsAfter(from)) {
    const isFree = (item) => {
      const { held_by, handed_to, skipped } = item.review.desk ?? {};
      return !held_by && !handed_to && !skipped && item.review.case !== from.review.case && isForCaller(this.app, item);
    };
    this.shown = null;
    fill(this.stage, loading());
    await this.choose((isWanted) => (this.place.page > 0 && below.find(isFree)) || this.nextFree(isWanted));
    await this.load();
  }

  rowsAfter(item) {
    return this.items.slice(this.items.findIndex(({ key }) => key === item.key) + 1);
  }

  async afterRuling(item, state) {
    const below = this.rowsAfter(item);
    const key = `${item.review.case}/${item.question}`;
    if (state === "taken" || state === "lost") this.ruledAt.set(key, Date.now());
    else this.ruledAt.delete(key);
    if (this.item?.key !== item.key || this.signal.aborted) return;
    if (item.standing) return this.resume();
    const sibling = this.chosenIn(await openReview(item.review.case).catch(() => null)).find(
      (one) => one.key !== item.key && isForCaller(this.app, one),
    );
    if (this.item?.key !== item.key) return;
    return sibling ? this.show(sibling) : this.advance(item, below);
  }

  async skip() {
    const { item } = this;
    if (!item || item.standing) return;
    if (!this.shown.hasLeft) await post(`${reviewPath(item.review.case)}/skip`, {});
    say("green", `You skipped ${item.review.id}. It stays in the list, and goes to others.`);
    if (this.item?.key === item.key) await this.advance(item);
  }

  async handOver() {
    const { item } = this;
    const to = item && !item.standing && (await handOver(item.review));
    if (!to) return;
    say("green", `You handed ${item.review.id} to ${to}.`);
    await this.advance(item);
  }

  /** Opens one of the reviewer's rulings again. The open case stays leased, and comes back afterwards. */
  async correct(record) {
    if (record.state === "sent") return say("amber", "No worker has taken that ruling yet. Correct it once one has.");
    const before = this.item?.standing ? this.interrupted : this.item;
    await this.choose(async () => {
      const item = await this.itemOf({ ...record, isCorrection: true });
      if (!item) throw new Error(`${record.id} has no answer to ${record.question} that can be corrected.`);
      this.interrupted = before;
      return item;
    });
  }

  resume() {
    const { review, question } = this.interrupted ?? {};
    this.shown = null;
    fill(this.stage, loading());
    return this.choose(
      async (isWanted) => (review && (await this.itemOf({ case: review.case, question }))) || this.nextFree(isWanted),
    );
  }

  async filter(filters) {
    this.keepPlace({ filters, page: 0 });
    if (!(await this.load())) return;
    const exact = this.items.find(({ review }) => [review.id, review.case].includes(filters.search));
    if (exact) return exact.key === this.item?.key || this.show(exact);
    if (!this.items.some(({ key }) => key === this.item?.key)) await this.choose((isWanted) => this.nextFree(isWanted));
  }

  async turnTo(page) {
    const last = Math.max(Math.ceil(this.found.matching / PAGE) - 1, 0);
    this.keepPlace({ page: Math.min(Math.max(page, 0), last) });
    await this.load();
    this.list.reveal();
  }

  /** Shows the row below or above, on this page or the next. */
  async move(by) {
    const place = this.items.findIndex(({ key }) => key === this.item?.key);
    if (this.shown?.hasLeft) return this.advance(this.item);
    const next = place < 0 ? this.items[0] : this.items[place + by];
    if (next) return this.show(next);
    const page = this.place.page + by;
    if (page < 0 || page * PAGE >= this.found.matching) return;
    await this.turnTo(page);
    if (this.items.length) this.show(this.items.at(by > 0 ? 0 : -1));
  }

  /** Fetches the queue's page. Resolves to whether the filters and the page are still those that it was for. */
  async load() {
    const { filters, page } = this.place;
    const mine = ++this.loads;
    const found = await get("reviews", { ...filters, limit: PAGE, skip: page * PAGE });
    if (this.signal.aborted || filters !== this.place.filters || page !== this.place.page) return false;
    if (mine < this.drawnLoad) return true;
    [this.found, this.drawnLoad] = [found, mine];
    if (page > 0 && !found.reviews.length) return this.turnTo(page - 1).then(() => true);
    showWaiting(found.open);
    this.filters.count(found);
    this.drawList();
    return true;
  }

  async refresh() {
    const { shown } = this;
    if (!(await this.load()) || this.isChoosing || shown !== this.shown) return;
    if (!shown) return this.choose((isWanted) => this.found.matching > 0 && this.nextFree(isWanted));
    const { review, key, standing } = shown.panel.item;
    if (standing) return;
    const now = this.found.reviews.find((one) => one.case === review.case) ?? (await openReview(review.case));
    if (shown !== this.shown) return;
    shown.hasLeft = shown.update(itemsOf(now).find((item) => item.key === key));
    if (now) this.lease.compare(now.desk, this.app.caller.name);
  }
}

export function review(context) {
  const page = new ReviewPage(context);
  const attempting = (step) => () => page.attempt(step);
  context.keys([
    ...panelKeys(() => page.shown?.panel),
    { keys: ["j", "ArrowRight"], label: "j →", does: "Next case", repeats: true, run: attempting(() => page.move(1)) },
    {
      keys: ["k", "ArrowLeft"],
      label: "k ←",
      does: "Previous case",
      repeats: true,
      run: attempting(() => page.move(-1)),
    },
    { keys: ["s"], does: "Skip it", run: attempting(() => page.skip()) },
    { keys: ["h"], does: "Hand it over", run: attempting(() => page.handOver()) },
    { keys: ["c"], does: "Correct your last ruling", run: page.recent.correctLast },
    { keys: ["Escape"], applies: () => Boolean(page.item?.standing), run: attempting(() => page.resume()) },
    {
      keys: ["o"],
      does: "Open its chain",
      run: () => page.item && location.assign(caseAddress(page.item.review.case)),
    },
    { keys: ["/"], does: "Search", run: page.filters.search },
  ]);
  context.every(2000, () => page.poll(context.argument));
}
