// Loaded into the soak's hub with --import. SIGUSR2 makes it say what it holds on to.
process.on("SIGUSR2", () => {
  globalThis.gc();
  const { heapUsed, external } = process.memoryUsage();
  const reading = {
    heap: (heapUsed + external) / 2 ** 20,
    handles: process.getActiveResourcesInfo().length,
  };
  console.log(`reading ${JSON.stringify(reading)}`);
});

// So that retention can be seen at work without waiting for days.
const { now } = Date;
const ahead = Number(process.env.DAYS_AHEAD ?? 0) * 86_400_000;
if (ahead) Date.now = () => now() + ahead;
