// The build puts this in the place of src/markdown/libraries.ts, so that the console reads
// Markdown with the same parser as the platforms.
import { decodeHTMLStrict } from "entities/decode";
import { Lexer, Marked } from "marked";
import cjk from "marked-cjk-friendly";

export const marked = () => ({ Lexer, Marked });
export const cjkFriendly = () => ({ default: cjk });
export const entities = () => ({ decodeHTMLStrict });
