// Runs after a page's own script. It uses the page as a reader would, and writes down what it saw.
{
  const seen = [];
  const all = (selector) => [...document.querySelectorAll(selector)];
  const say = (label, texts) => seen.push(`${label}: ${texts.join(" | ")}`);
  const textsOf = (selector) => all(selector).map((element) => element.textContent);
  const names = () => textsOf("#instructions code");
  const press = (label) => all("button").find((button) => button.textContent === label).click();

  function point(element, type, fraction) {
    const box = element.getBoundingClientRect();
    const clientX = box.left + fraction * box.width;
    element.dispatchEvent(new PointerEvent(type, { bubbles: true, clientX, clientY: box.top }));
  }

  function useReport() {
    say("rows", names());
    press("Instruction");
    say("sorted", names());
    const timeline = document.querySelector("[aria-label=Timeline]");
    const slice = all("[aria-label=Timeline] [data-row]").pop();
    point(slice, "pointermove", 0.5);
    say("tip", textsOf(".tip div"));
    point(slice, "click", 0.5);
    say("chosen", names());
    const whole = timeline.textContent;
    point(timeline, "pointerdown", 0.5);
    point(timeline, "pointerup", 0.6);
    const zoomed = timeline.textContent;
    press("Show the whole run");
    say("zoom", [zoomed !== whole, timeline.textContent === whole]);
    say("source", all(".source tr").filter((line) => line.querySelector(".meter")).map((line) => line.lastChild.textContent));
  }

  function useModules() {
    const top = () => document.querySelector("rect.module");
    point(all("rect.module").pop(), "click", 0.5);
    say("within", [...textsOf("#instructions .controls .soft"), ...names()]);
    while (top().tip()[0] !== "all launches") {
      point(top(), "click", 0.5);
    }
  }

  function look() {
    say("cards", textsOf("h2"));
    say("charts", all("svg").map((svg) => `${svg.getAttribute("aria-label")} ${svg.querySelectorAll("circle").length}`));
    say("broken", document.querySelector("body > div").outerHTML.match(/NaN|undefined|Infinity|\bnull\b/g) ?? ["nothing"]);
    if (all("rect.module").length > 1) {
      useModules();
    }
    if (all("[data-row]").length > 0) {
      useReport();
    }
  }

  try {
    say("title", [document.title]);
    look();
    const last = all(".tabs button").pop();
    if (last) {
      say("tab", [last.textContent]);
      last.click();
      look();
    }
    say("markup", [all("img").length, all("b").filter((b) => b.textContent === "in").length, all("script").length]);
    say("requests", [performance.getEntriesByType("resource").length]);
  } catch (error) {
    say("error", [error.stack]);
  }
  document.documentElement.replaceChildren(Object.assign(document.createElement("xmp"), { textContent: `\n${seen.join("\n")}\n` }));
}
