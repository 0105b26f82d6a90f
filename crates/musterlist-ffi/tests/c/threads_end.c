// Linked into every program under test. At exit, the library must have no thread left. The kernel
// can take a moment to forget one that has been joined.

#define _POSIX_C_SOURCE 200809L

#include <poll.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

__attribute__((destructor)) static void threads_end(void) {
    for (int tries = 0; tries < 100; tries++) {
        struct stat tasks;
        // Two links are the folder's own, and each thread adds one.
        if (stat("/proc/self/task", &tasks) == 0 && tasks.st_nlink == 3) return;
        poll(NULL, 0, 10);
    }
    fputs("a thread has outlived its handle\n", stderr);
    _exit(98);
}
