/** What the program's exit code means. `docs/cli.md` has the same table. */
export const EXIT = {
  ok: 0,
  failed: 1,
  usage: 2,
  noHub: 3,
  refused: 4,
  notFound: 5,
  waiting: 6,
  interrupted: 130,
} as const;

const BY_ERROR: Record<string, number> = {
  invalid_config: EXIT.usage,
  invalid_request: EXIT.usage,
  unreachable: EXIT.noHub,
  timed_out: EXIT.noHub,
  bad_answer: EXIT.noHub,
  unauthorized: EXIT.refused,
  forbidden: EXIT.refused,
  not_found: EXIT.notFound,
  unknown_agent: EXIT.notFound,
  interrupted: EXIT.interrupted,
};

export function exitCodeOf(errorCode: string): number {
  return BY_ERROR[errorCode] ?? EXIT.failed;
}
