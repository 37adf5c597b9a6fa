import { createInterface, type Key } from "node:readline";
import { Writable } from "node:stream";
import { CLEAR_LINE, type Terminal } from "../terminal.ts";

interface Handlers {
  /** `seen` says that it was typed at a prompt, and so is on the screen. */
  line(text: string, seen: boolean): void;
  interrupt(): void;
  end(): void;
}

/**
 * A line editor whose prompt can be put away while an answer streams. What is typed meanwhile is
 * kept, unseen, and is there when the prompt comes back.
 */
export function openKeyboard({ input, output }: Terminal, handlers: Handlers) {
  let shown: string | undefined;
  const echo = new Writable({
    write(chunk, _encoding, done) {
      if (shown) output.write(chunk);
      done();
    },
  });
  Object.defineProperty(echo, "columns", { get: () => output.columns });
  const editor = createInterface({ input, output: echo, terminal: true, historySize: 200 });

  let ended = false;

  /** After Ctrl-D the editor is closed, and Node 24 refuses a write to it. */
  function press(text: string, key?: Key) {
    if (!ended) editor.write(text, key);
  }

  /** Empties the line, and gives what it held. */
  function takeLine(): string {
    const { line } = editor;
    press("", { ctrl: true, name: "e" });
    press("", { ctrl: true, name: "u" });
    return line;
  }

  editor.on("line", (text) => {
    const seen = shown !== undefined;
    shown = undefined;
    handlers.line(text, seen);
  });
  editor.on("SIGINT", () => {
    if (!shown || !takeLine()) handlers.interrupt();
  });
  editor.on("close", () => {
    ended = true;
    handlers.end();
  });

  function hide() {
    if (!shown) return;
    // Emptying the line takes the cursor to the prompt's row, also when the text has wrapped.
    const line = takeLine();
    output.write(CLEAR_LINE);
    shown = undefined;
    press(line);
  }

  return {
    hide,
    takeLine,
    type: (text: string) => press(text),
    show(prompt: string) {
      if (shown === prompt) return;
      hide();
      const line = takeLine();
      shown = prompt;
      editor.setPrompt(prompt);
      if (!ended) editor.prompt();
      press(line);
    },
    close() {
      hide();
      editor.close();
    },
  };
}
