import { Calendar, periodOf, PERIODS } from "../../src/model/calendar.ts";
import { assert } from "../support/assert.ts";

const MINUTE = 60_000;
const HOUR = 60 * MINUTE;

function hoursIn(zone: string, date: string): number {
  const calendar = new Calendar(zone);
  const start = calendar.startOf(date);
  return (calendar.endOf("day", start) - start) / HOUR;
}

Deno.test("a day has as many hours as its zone gives it", () => {
  assert.equal(hoursIn("America/New_York", "2027-03-14"), 23);
  assert.equal(hoursIn("America/New_York", "2027-11-07"), 25);
  assert.equal(hoursIn("Australia/Lord_Howe", "2027-10-03"), 23.5);
  assert.equal(hoursIn("UTC", "2027-03-14"), 24);
});

Deno.test("the hour that comes twice has two names", () => {
  const calendar = new Calendar("America/New_York");
  assert.deepEqual(
    ["05:30", "06:30"].map((time) => calendar.hourOf(Date.parse(`2027-11-07T${time}Z`))),
    ["2027-11-07T01-04:00", "2027-11-07T01-05:00"],
  );
});

Deno.test("a period's name changes exactly at its end, around every kind of clock change", () => {
  const places = [
    ["America/New_York", "2027-03-14"],
    ["America/New_York", "2027-11-07"],
    ["Europe/Paris", "2027-10-31"],
    ["Australia/Lord_Howe", "2027-04-04"],
    ["Australia/Lord_Howe", "2027-10-03"],
    // These two change their clocks at midnight.
    ["America/Santiago", "2027-04-04"],
    ["America/Santiago", "2027-09-05"],
    ["America/Havana", "2027-11-07"],
    ["Asia/Kathmandu", "2028-02-29"],
    ["Pacific/Kiritimati", "2027-12-31"],
  ];
  for (const [zone, date] of places) {
    const [calendar, middle] = [new Calendar(zone), Date.parse(date)];
    for (let time = middle - 30 * HOUR; time < middle + 30 * HOUR; time += 47 * MINUTE) {
      for (const period of PERIODS) {
        const nameAt = (at: number) => periodOf(calendar.hourOf(at), period);
        const end = calendar.endOf(period, time);
        const where = `${period} of ${new Date(time).toISOString()} in ${zone}`;
        assert(end > time, where);
        assert.equal(nameAt(end - 1), nameAt(time), where);
        assert.notEqual(nameAt(end), nameAt(time), where);
      }
    }
  }
});
