// The page of the queue that a reviewer looks at, under their filters.

import { get } from "./api.js";
import { isChosen } from "./filters.js";
import { itemsOf } from "./items.js";

const PAGE = 50;
// How long a question is hidden after a ruling, since the queue can lag. If it is still open then, it comes back.
const HIDDEN_FOR = 10_000;

export class Queue {
  found = { open: 0, matching: 0, reviews: [] }; // as the server last gave it
  #closedAt = new Map(); // by the key of each item that a ruling has just closed
  #asked = 0; // counts the requests, so that a slower, earlier response is ignored
  #taken = 0;
  #onLoad;

  /** `page` counts from 0. `onLoad()` is called whenever there is something new to draw. */
  constructor(filters, page, onLoad) {
    [this.filters, this.page, this.#onLoad] = [filters, page, onLoad];
  }

  get pages() {
    return Math.ceil(this.found.matching / PAGE);
  }

  get items() {
    return this.found.reviews.flatMap((review) => this.chosenIn(review));
  }

  /** A review's items that pass the filters. */
  chosenIn(review) {
    return itemsOf(review).filter((item) => !this.isClosed(item.key) && isChosen(this.filters, item));
  }

  /** The item's place on this page, or -1. */
  placeOf(item) {
    return this.items.findIndex(({ key }) => key === item?.key);
  }

  isClosed(key) {
    return Date.now() - this.#closedAt.get(key) < HIDDEN_FOR;
  }

  setClosed(key, isClosed) {
    if (isClosed) this.#closedAt.set(key, Date.now());
    else this.#closedAt.delete(key);
  }

  filter(filters) {
    [this.filters, this.page] = [filters, 0];
    return this.load();
  }

  turnTo(page) {
    this.page = Math.max(Math.min(page, this.pages - 1), 0);
    return this.load();
  }

  /** Fetches the page. Resolves to whether the filters and the page are still those that it was for. */
  async load() {
    const { filters, page } = this;
    const mine = ++this.#asked;
    const found = await get("reviews", { ...filters, limit: PAGE, skip: page * PAGE });
    if (filters !== this.filters || page !== this.page) return false;
    if (mine < this.#taken) return true;
    [this.found, this.#taken] = [found, mine];
    if (page > 0 && !found.reviews.length) return this.turnTo(page - 1);
    this.#onLoad();
    return true;
  }
}
