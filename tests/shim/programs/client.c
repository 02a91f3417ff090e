// Is linked to libcuda, and does what its argument says.

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

int cuMemAlloc_v2(unsigned long long* address, size_t size);
int cuMemFree_v2(unsigned long long address);
int cuLaunchKernel(void*, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, void*, void**,
                   void**);

static unsigned long long address;

static int allocate(void) {
  return cuMemAlloc_v2(&address, 2 << 20);
}

static int allocate_and_free(void) {
  return allocate() || cuMemFree_v2(address);
}

static int launch(void) {
  return cuLaunchKernel(NULL, 1, 1, 1, 1, 1, 1, 0, NULL, NULL, NULL);
}

static int print_nanoseconds(int (*call)(void)) {
  const int rounds = 200000;
  struct timespec start;
  struct timespec end;
  clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &start);
  for (int round = 0; round < rounds; ++round) {
    if (call() != 0) {
      return 1;
    }
  }
  clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &end);
  printf("%.0f\n", ((end.tv_sec - start.tv_sec) * 1e9 + (end.tv_nsec - start.tv_nsec)) / rounds);
  return 0;
}

int main(int count, char** arguments) {
  const char* task = arguments[1];
  if (strcmp(task, "time-launches") == 0) {
    return print_nanoseconds(launch);
  }
  if (strcmp(task, "time-allocations") == 0) {
    return print_nanoseconds(allocate_and_free);
  }
  if (strcmp(task, "churn") == 0) {
    const pid_t parent = getppid();
    printf("%d\n", allocate());
    fflush(stdout);
    while (getppid() == parent) {
      allocate_and_free();
    }
    return 0;
  }
  // With "hold", a crowd waits for a byte each, allocates once, and lasts until its input ends.
  char byte = 0;
  const int holds = strcmp(task, "hold") == 0 && read(0, &byte, 1) == 1;
  int got = 0;
  while (got < (holds ? 1 : 1000) && allocate() == 0) {
    ++got;
  }
  printf("%d\n", 2 * got);
  fflush(stdout);
  return holds ? read(atoi(arguments[2]), &byte, 1) : launch();
}
