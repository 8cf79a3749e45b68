// A card for each video. Only those near the screen hold a player, so that hundreds stay light.

class Card {
  constructor(video, number) {
    Object.assign(this, { video, number, player: null, stopAt: Infinity });
    this.passing = video.events.filter(([, , , , , passes]) => passes);
    const facts = [clock(video.duration), plural(this.passing.length, "event")];
    if (data.accuracy) facts.push(plural(video.mistakes, "mistake"));
    if (video.hidden) facts.push(`${video.hidden} weaker detections are not drawn`);
    this.body = element("div", { class: "row" });
    const title = element("h3", {}, video.name, element("small", {}, facts.join(" · ")));
    this.node = element("article", {}, title, this.body);
  }

  open() {
    if (this.body.firstChild) return;
    this.head = element("div", { class: "head" });
    const marks = [0, 1, 2, 3, 4].map((step) => element("span", { class: "note" }, clock((this.video.duration * step) / 4)));
    const timeline = element(
      "div",
      { class: "timeline", style: `width:${100 * Card.zoom}%` },
      data.accuracy ? this.packedLane("labels", this.video.actions) : null,
      this.packedLane("detections", this.passing),
      this.scoreLane(),
      element("div", { class: "axis" }, marks),
      this.head,
    );
    this.body.append(this.screen(), element("div", { class: "lanes scroller" }, timeline));
  }

  close() {
    if (this.player && !this.player.paused) return;
    if (this.player?.src.startsWith("blob:")) URL.revokeObjectURL(this.player.src);
    this.player?.removeAttribute("src");
    this.player?.load();
    this.player = null;
    this.node.style.minHeight = `${this.node.offsetHeight}px`;
    this.body.replaceChildren();
  }

  screen() {
    const note = (text) => element("div", { class: "screen note" }, text);
    const held = document.getElementById(`preview-${this.number}`);
    if (!held && !this.video.link) return note("The video's file was not found. Give evaluate --videos.");
    let src = this.video.link;
    if (held) {
      const bytes = Uint8Array.from(atob(held.textContent), (character) => character.charCodeAt(0));
      src = URL.createObjectURL(new Blob([bytes], { type: "video/webm" }));
    }
    const screen = element("div", { class: "screen" });
    this.player = element("video", {
      src,
      controls: "",
      playsinline: "",
      onplay: () => this.follow(),
      onseeked: () => this.follow(),
      onerror: () => screen.replaceChildren(note("This linked file has moved, or the browser cannot play it. A larger --report_minutes puts it into the page.")),
    });
    this.player.muted = true;
    return fill(screen, {}, [this.player]);
  }

  follow() {
    if (!this.player) return;
    this.head.style.left = this.share(this.player.currentTime);
    if (this.player.currentTime >= this.stopAt) {
      this.stopAt = Infinity;
      this.player.pause();
    }
    cancelAnimationFrame(this.request);
    if (!this.player.paused) this.request = requestAnimationFrame(() => this.follow());
  }

  play(start, end) {
    this.open();
    if (!this.player) return;
    if (!this.player.readyState) {
      this.player.onloadedmetadata = () => this.play(start, end);
      return;
    }
    this.player.currentTime = start;
    this.stopAt = end;
    this.player.play().catch(() => {}); // Another click has overtaken this one.
  }

  share(seconds) {
    return `${(100 * Math.min(seconds, this.video.duration)) / this.video.duration}%`;
  }

  bar([label, start, end, kind, score], place, classes, text) {
    const about = [label, `${clock(start)} to ${clock(end)}`, score?.toFixed(2), kind].filter(Boolean).join(", ");
    const style = `left:${this.share(start)};width:${this.share(end - start)};background:${colours.get(label)};${place}`;
    const onclick = (click) => {
      click.stopPropagation();
      this.play(start, end);
    };
    return element("button", { class: `bar ${classes}`, title: about, "aria-label": about, style, onclick }, text);
  }

  lane(title, attributes, children) {
    const onclick = (click) => {
      const box = click.currentTarget.getBoundingClientRect();
      this.play(((click.clientX - box.left) / box.width) * this.video.duration, Infinity);
    };
    const [first, last] = this.video.labelled ?? [0, this.video.duration];
    const unknown = [`left:0;width:${this.share(first)}`, `right:0;left:${this.share(last)}`].map((style) =>
      element("div", { class: "unknown", title: "not labelled", style }),
    );
    return element("div", {}, element("small", {}, title), element("div", { ...attributes, onclick }, unknown, children));
  }

  packedLane(title, items) {
    const freeFrom = []; // For each row. Overlapping bars go below each other.
    const bars = [...items].sort((a, b) => a[1] - b[1]).map((item) => {
      const [label, start, end, kind] = item;
      let row = freeFrom.findIndex((free) => free <= start + 0.2 * (end - start));
      if (row < 0) row = Math.min(freeFrom.length, 5);
      freeFrom[row] = end;
      return this.bar(item, `top:${1 + 20 * row}px`, kind && kind !== "correct" ? "wrong" : "", label);
    });
    return this.lane(title, { class: `lane ${title}`, style: `height:${20 * freeFrom.length}px` }, bars);
  }

  scoreLane() {
    const height = (score) => `bottom:${50 * Math.min(Math.max(score, 0), 1)}px`;
    const labels = new Set(this.video.events.map(([label]) => label).filter((label) => thresholds.has(label)));
    const lines = [...labels].map((label) =>
      element("div", { class: "threshold", style: `${height(thresholds.get(label))};color:${colours.get(label)}` }),
    );
    const passing = new Set(this.passing);
    const bars = this.video.events.map((event) => this.bar(event, height(event[4]), passing.has(event) ? "" : "weak", null));
    return this.lane("scores, from 0 to 1, and thresholds", { class: "lane scores" }, [...lines, ...bars.reverse()]);
  }
}
Card.zoom = 1;

const cards = data.videos.map((video, number) => new Card(video, number));

function videoList() {
  const byNode = new Map(cards.map((card) => [card.node, card]));
  const watcher = new IntersectionObserver(
    (changes) => changes.forEach((change) => byNode.get(change.target)[change.isIntersecting ? "open" : "close"]()),
    { rootMargin: "600px" },
  );
  cards.forEach((card) => watcher.observe(card.node));
  const list = element("div", {}, cards.map((card) => card.node));

  const oninput = ({ target }) => {
    const wanted = target.value.toLowerCase();
    for (const { node, video, passing } of cards) {
      const texts = [video.name, ...[...video.actions, ...passing].map(([label]) => label)];
      node.hidden = !texts.some((text) => text.toLowerCase().includes(wanted));
    }
  };
  const orders = { "by name": (card) => card.number, "most events first": (card) => -card.passing.length };
  if (data.accuracy) orders["most mistakes first"] = (card) => -card.video.mistakes;
  const sort = ({ target }) => {
    const key = orders[target.value];
    list.append(...[...cards].sort((a, b) => key(a) - key(b)).map((card) => card.node));
  };
  const zoom = ({ target }) => {
    Card.zoom = parseInt(target.value);
    document.querySelectorAll(".timeline").forEach((timeline) => (timeline.style.width = `${100 * Card.zoom}%`));
  };
  const choice = (name, onchange, options) =>
    element("select", { "aria-label": name, onchange }, options.map((option) => element("option", {}, option)));
  const tools = element(
    "div",
    { class: "tools" },
    element("h2", {}, plural(cards.length, "video")),
    element("input", { type: "search", placeholder: "video or class", "aria-label": "filter", oninput }),
    choice("order", sort, Object.keys(orders)),
    choice("zoom", zoom, ["1×", "4×", "16×", "64×"]),
    element("span", { class: "note" }, `Click a segment to play it.${data.accuracy ? " A dashed one is a mistake." : ""}`),
  );
  return [tools, list];
}
