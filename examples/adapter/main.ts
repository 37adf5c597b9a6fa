import { createHub, loadConfig } from "partyline";
import { matrix } from "./matrix.ts";

const config = await loadConfig({ env: process.env, cwd: process.cwd() });
const { MATRIX_URL: url, MATRIX_ACCESS_TOKEN: accessToken } = process.env;
if (!url || !accessToken) throw new Error("Set MATRIX_URL and MATRIX_ACCESS_TOKEN.");

const hub = await createHub({ config, adapters: [matrix({ url, accessToken })] });
process.once("SIGINT", hub.stop);
console.log(`Partyline is listening on ${hub.url}`);
