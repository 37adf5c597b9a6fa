const OPEN = "<think>";
const CLOSE = "</think>";
/** What stands before a closing tag that ends a thought, unlike one that a sentence mentions. */
const THOUGHT_END = /[\n.!?。]/;

export interface ThinkFilter {
  /** Takes the next piece of the model's text, and gives what may be shown now. */
  push(piece: string): string;
  /** Gives what was held back in doubt. A cut-off answer may have ended in mid-thought. */
  end(cutOff: boolean): string;
  /** The text began inside a block, so all that was given before its end was reasoning. */
  readonly beganInside: boolean;
}

/**
 * Removes `<think>` blocks from a stream, with the same result however it is chunked. A tag in
 * Markdown code is text, and so is one in mid-answer that is never closed.
 *
 * Some chat templates write the opening tag into the prompt, so that only a closing one comes.
 * With `expectsThought`, nothing is given until that has happened or the text has ended.
 */
export function thinkFilter(expectsThought: boolean): ThinkFilter {
  let inCode = codeTracker();
  /** The end of the last piece, which may be the start of a tag. */
  let carried = "";
  /** The block being read, with its opening tag. */
  let thought: string | undefined;
  /** Text that is no part of a block, and has not been given yet. */
  let ready = "";
  let previous = "\n";
  let answering = false;
  let sawBlock = false;

  function keep(text: string) {
    const kept = sawBlock && !answering ? text.trimStart() : text;
    answering ||= /\S/.test(kept);
    ready += kept;
  }

  /** Reads up to the next tag, and gives the text after it. */
  function readAnswer(text: string): string {
    for (let at = 0; at < text.length; at++) {
      const before = previous;
      previous = text.charAt(at);
      if (inCode(previous) || previous !== "<") continue;
      const ahead = text.slice(at, at + CLOSE.length);
      const tags = !sawBlock && THOUGHT_END.test(before) ? [OPEN, CLOSE] : [OPEN];
      const tag = tags.find((tag) => ahead.startsWith(tag) || tag.startsWith(ahead));
      if (!tag) continue;
      keep(text.slice(0, at));
      if (ahead.length < tag.length) {
        carried = ahead;
        previous = before;
        return "";
      }
      if (tag === CLOSE) {
        filter.beganInside = true;
        answering = false;
        inCode = codeTracker();
      } else thought = OPEN;
      if (!answering) ready = "";
      sawBlock = true;
      return text.slice(at + tag.length);
    }
    keep(text);
    return "";
  }

  function readThought(text: string): string {
    const at = text.indexOf(CLOSE);
    if (at >= 0) {
      thought = undefined;
      return text.slice(at + CLOSE.length);
    }
    carried = text.slice(1 - CLOSE.length);
    thought += text.slice(0, 1 - CLOSE.length);
    return "";
  }

  const filter = {
    beganInside: false,
    push(piece: string) {
      let text = carried + piece;
      carried = "";
      while (text) text = thought === undefined ? readAnswer(text) : readThought(text);
      if (!answering || (expectsThought && !sawBlock)) return "";
      const given = ready;
      ready = "";
      return given;
    },
    end(cutOff: boolean) {
      if (cutOff) return expectsThought && !sawBlock ? "" : ready;
      if (thought === undefined) return ready + carried;
      return answering ? ready + thought + carried : ready;
    },
  };
  return filter;
}

/** Is given Markdown one character at a time, and says whether each is in a code span or fence. */
function codeTracker(): (character: string) => boolean {
  let lineStart = true;
  let run: { mark: string; length: number; lineStart: boolean } | undefined;
  let open: { mark: string; length: number; fence: boolean } | undefined;

  function endRun({ mark, length, lineStart }: NonNullable<typeof run>) {
    if (!open) {
      if (mark === "`" || (lineStart && length >= 3)) open = { mark, length, fence: false };
    } else if (mark === open.mark) {
      const closes = open.fence ? lineStart && length >= open.length : length === open.length;
      if (closes) open = undefined;
    }
  }

  return (character) => {
    if (run?.mark === character) run.length++;
    else {
      if (run) endRun(run);
      const marks = character === "`" || character === "~";
      run = marks ? { mark: character, length: 1, lineStart } : undefined;
    }
    // Only three marks or more outlast their line, and then they are a fence.
    if (character === "\n" && open) open = open.length >= 3 ? { ...open, fence: true } : undefined;
    lineStart = character === "\n" || (lineStart && " \t>".includes(character));
    return open !== undefined;
  };
}
