// Numbers and findings in words.

/** @param {number | null | undefined} value @param {number} digits */
export const fixed = (value, digits, unit = "") =>
  typeof value === "number" ? value.toFixed(digits) + unit : "–";

/** @param {number | null | undefined} share */
export const percent = (share, digits = 1) => fixed(share && 100 * share, digits, "%");

/** @param {number | null} value */
export const rate = (value) => fixed(value, (value ?? 0) >= 10 ? 0 : 2);

/** @param {{precision: number | null, recall: number | null, falsePerHour: number | null}} rates */
export const describeRates = ({ precision, recall, falsePerHour }) =>
  `precision ${percent(precision)} · recall ${percent(recall)} · ${rate(falsePerHour)} false an hour`;

/** @param {number} count @param {string} thing */
export const counted = (count, thing) =>
  `${count.toLocaleString("en")} ${thing}${count === 1 ? "" : "s"}`;

/** As 1:02:03.456. @param {number} time */
export function clock(time, digits = 3) {
  const seconds = Number(Math.abs(time).toFixed(digits));
  const [hours, minutes] = [Math.floor(seconds / 3600), Math.floor(seconds / 60) % 60];
  const rest = (seconds % 60).toFixed(digits).padStart(digits ? digits + 3 : 2, "0");
  const whole = hours ? `${hours}:${String(minutes).padStart(2, "0")}` : minutes;
  return `${time < 0 ? "-" : ""}${whole}:${rest}`;
}

/** What the user has decided, or else what became of it. @param {Finding} finding */
export function standing({ verdict, kind, detection, isSettled }) {
  if (verdict) return verdict.isConfirmed ? "confirmed" : "rejected";
  if (!detection) return kind === "missed" && !isSettled ? "missed label" : "label";
  return kind;
}
