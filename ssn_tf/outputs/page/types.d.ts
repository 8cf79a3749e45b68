// All times are seconds from the original video's first frame.

interface Span {
  start: number;
  end: number;
}

type Pair = [number, number];
type Box = [left: number, top: number, right: number, bottom: number]; // In shares of the picture.

// What outputs/report.py and labels/editing/ write.

// A table that edits are saved into. Lines and columns are numbered from 0.
interface LabelTable {
  name: string;
  role: "own" | "beside" | "added" | "first"; // Only the user's own replaces a file.
  replaces?: string; // If that file has another name.
  lines: string[]; // With their endings.
  bom: string;
  alphabet: Record<string, number[]> | null; // Each letter's bytes, unless it is UTF-8.
  separator: string;
  header: number | null;
  last: number; // A new video comes after this line.
  width: number;
  canGrow: boolean; // By a column.
  runsOn: boolean; // Between spaces, a label may be several words.
  namesOnce: boolean; // Only a video's first row names it.
  columns: Record<string, number>; // By role, but for the times.
  copied: number[]; // A new row has these cells of its video's other rows.
  constants: Cells; // And these in any case.
  times: TimeColumn[];
}

// labels/editing/spelling.py has the fields from `counts` on.
interface TimeColumn {
  index: number;
  role: "start" | "end" | "duration";
  isInclusive: boolean;
  within: number | null; // If it is a part of a time: the unit of the part before it.
  step: number | null; // And its own, if it is whole.
  counts: "seconds" | "frames" | "timecode";
  units: number[];
  texts: string[];
  digits: number[];
  mark: string;
  decimals: number;
  mostDecimals: number;
}

// Where a video's rows are.
interface Home {
  table: number;
  lines: number[];
  actions: [line: number, isPoint: boolean][];
  cell: string; // That names it.
  fps: number | null; // If its frames are not counted by their own times.
  origin: number; // Its first frame's timecode.
}

interface StoredLabels {
  name: string;
  home: Home;
  actions: [label: string, start: number, end: number][];
  labelled: Pair[]; // Empty if all of it is.
  subset: string;
  group: string;
}

interface Media {
  link: string | null; // Null if it would show the names of the user's folders.
  isPlayable: boolean; // Every browser plays the linked file, with its first frame at 0.
  isCopied: boolean;
  excerpts: Pair[] | null; // What the copy has, unless it is whole.
}

interface StoredVideo extends StoredLabels {
  key: string; // Of the video and its labels. Work is stored under it.
  isListed: boolean; // In the labels.
  ranking: [string, number, number, number, number | null, Box | null][] | null; // As in Detection.
  read: number | null; // The length that `evaluate` counts.
  duration: number | null;
  gaps: Pair[];
  ambiguous: Pair[];
  fps: number;
  frameSteps: number[]; // If they are uneven: from each frame to the next, in 0.1 ms.
  fault: string | null;
  media: Media | null;
}

// docs/formats.md has the names, under `evaluate --output`.
type Figures = Record<string, number | null> & { intervals: Record<string, Pair | null> };

type Accuracy = Figures & {
  classes: (Figures & { name: string; ap: Record<string, number> | null })[];
  map: Record<string, number> | null;
  basis: string;
  delays: [counts: number[], borders: number[]] | [];
};

interface Report {
  key: string; // Of its videos and thresholds.
  mode: "stream" | "offline" | null; // Null for another tool's detections.
  classes: string[];
  colours: string[];
  thresholds: [label: string, threshold: number | null, lowest: number][];
  relations: { coinciding: [string, string][]; exclusive: boolean };
  protocol: "activitynet" | "thumos14";
  groupTitle: string;
  noGroup: string[]; // Under that title, these words are read as an empty cell.
  warnings: string[];
  accuracy: Accuracy | null;
  videos: StoredVideo[];
  others: StoredLabels[]; // Not shown, but saved.
  labels: {
    project: string; // Of the files' places.
    version: string; // Of their content.
    modified: number;
    sources: string[]; // Their names.
    reserved: string[]; // These labels mark the labelled time, or are no classes.
    hasUnlabelled: boolean; // Then a table may have rows of a video that it does not list.
    tables: LabelTable[];
  };
}

// The page's own.

interface Detection extends Span {
  id: string;
  label: string;
  score: number;
  emitted: number | null;
  box: Box | null;
  middle: number; // Before it was cut back.
}

interface Action extends Span {
  id: string;
  label: string;
  isTouched?: boolean; // The user has made, changed or confirmed it.
  from?: string; // The detection that it was added for.
}

interface Video
  extends Omit<StoredVideo, "ranking" | "actions" | "labelled" | "gaps" | "ambiguous"> {
  number: number;
  frameStarts: number[]; // After the last of these, they follow evenly.
  extent: number; // Of its timeline: the duration or, if that is unknown, the last end.
  seen: number; // How far the detector came, if there is a fault.
  ranking: Detection[];
  actions: Action[]; // As given.
  labelled: Span[]; // As given.
  gaps: Span[];
  ambiguous: Span[];
}

interface Verdict extends Span {
  isConfirmed: boolean;
  replaced?: Action; // The label as it was before.
}

// A video's labels as the user has left them. It is replaced, never changed.
interface Work {
  actions: Action[];
  marked: Span[]; // As reviewed.
  verdicts: Record<string, Verdict>; // By detection.
  subset: string;
  group: string;
  page?: string; // In which it was last edited.
}

type Cells = Record<number, string>; // By column.

// A video as it is saved.
interface Entry {
  name: string;
  home: Home;
  subset: string;
  group: string;
  actions: Action[];
  labelled: Span[]; // Empty if all of it is.
  changed: Record<number, Cells | null>; // By line. Null deletes it.
  added: Cells[];
}

type Thresholds = Map<string, number>;

type Kind =
  | "correct"
  | "wrong class"
  | "poor boundaries"
  | "duplicate"
  | "background"
  | "missed"
  | "ambiguous"
  | "not labelled"
  | "below threshold"
  | "label";

interface Outcome {
  kind: Kind;
  action?: Action; // The nearest.
}

// A bar of the timeline and a row of a list: a label, or else a detection.
interface Finding extends Span, Outcome {
  id: string;
  video: Video;
  label: string;
  detection?: Detection;
  replaces?: Action; // The label that the detection is another reading of.
  verdict?: Verdict;
  isSettled: boolean;
}

interface Counts {
  actions: number;
  hits: number;
  false: number;
}

interface Bar {
  finding: Finding;
  top: number;
  height: number;
}

interface Lane {
  top: number;
  height: number;
  bars: Bar[];
}

type Lanes = Record<"overview" | "axis" | "labels" | "events" | "scores", Lane>;

// What runtime/sinks/page.py serves.

interface LiveZone {
  name: string;
  corners: Pair[];
  filters: string; // In words.
}

interface LiveCamera {
  name: string;
  crop: Box | null;
  zones: LiveZone[];
  thresholds: number[]; // By class.
}

interface LiveRun {
  id: string;
  classes: string[];
  colours: string[];
  cameras: LiveCamera[];
  hasClips: boolean;
}

interface LiveHealth {
  connected: boolean;
  blind: boolean;
  failure: string | null;
  detail: string | null; // Why it is not connected, or is blind.
  frames: number;
  dropped: number;
  reconnects: number;
  lag: number | null;
  scores: number[] | null;
  boxes: Box[];
}

interface LiveEvent {
  id: string;
  video: string;
  label: string;
  score: number;
  state: "started" | "ended" | "cancelled";
  start_utc: string;
  age: number;
  box?: Box;
  zones?: string[];
  snapshot: boolean;
  clip: boolean;
}

interface LiveState {
  run: string;
  cameras: LiveHealth[];
  events: LiveEvent[];
  waiting: [sink: string, messages: number][];
}

// What dom.js takes.

type Child = Node | string | null | false | undefined | Child[];

type Attributes = Record<string, string | number | boolean | ((event: never) => void)>;
