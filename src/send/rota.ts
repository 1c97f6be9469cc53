interface Seat<T> {
  member: T;
  previous: Seat<T>;
  next: Seat<T>;
}

/** Members who take turns. Every operation takes the same time however many there are. */
export class Rota<T> {
  #seats = new Map<T, Seat<T>>();
  /** The member whose turn is next. The seats form a ring. */
  #first: Seat<T> | null = null;
  #lastServed: T | null = null;

  get size(): number {
    return this.#seats.size;
  }

  /** The member whose turn is next. */
  get first(): T | undefined {
    return this.#first?.member;
  }

  /** A newcomer goes behind all who are waiting, but ahead of the one who has just had a turn. */
  add(member: T): void {
    if (this.#seats.has(member)) return;
    const seat = { member } as Seat<T>;
    this.#seats.set(member, seat);
    if (!this.#first) {
      this.#first = seat.previous = seat.next = seat;
      return;
    }
    const last = this.#first.previous;
    const goesAhead = last.member === this.#lastServed;
    seat.next = goesAhead ? last : this.#first;
    seat.previous = seat.next.previous;
    seat.previous.next = seat.next.previous = seat;
    if (goesAhead && last === this.#first) this.#first = seat;
  }

  delete(member: T): void {
    const seat = this.#seats.get(member);
    if (!seat) return;
    this.#seats.delete(member);
    seat.previous.next = seat.next;
    seat.next.previous = seat.previous;
    if (this.#first === seat) this.#first = seat.next === seat ? null : seat.next;
  }

  /** The member has had a turn, and goes to the back. */
  served(member: T): void {
    if (!this.#seats.has(member)) return;
    this.delete(member);
    this.#lastServed = null;
    this.add(member);
    this.#lastServed = member;
  }
}
