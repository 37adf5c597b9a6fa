// Preloaded into the hub, it makes each sync take 5 ms longer, and adds a byte to $FSYNC_TALLY.
#include <fcntl.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

static int slowly(long call, int file) {
  static int tally = -1;
  if (tally < 0) tally = open(getenv("FSYNC_TALLY"), O_WRONLY | O_APPEND | O_CREAT, 0600);
  if (write(tally, ".", 1) < 0) abort();
  usleep(5000);
  return syscall(call, file);
}

int fsync(int file) { return slowly(SYS_fsync, file); }
int fdatasync(int file) { return slowly(SYS_fdatasync, file); }
