// Built twice as a library, with DEPTH 1 and 2, and once as the program that is linked to both.

#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdio.h>

#ifdef VERSION
__asm__(".symver dlsym, dlsym@" VERSION);
#endif

// It has the name of one that the shim stands in for, too.
int cuCtxSynchronize_v2(void) {
  return DEPTH;
}

int chain(void) {
  int (*next)(void) = dlsym(RTLD_NEXT, "chain");
  return DEPTH + (next == NULL ? 0 : 10 * next());
}

int cudnnGetVersion(void) {
  return DEPTH;
}

#if DEPTH == 3
int main(void) {
  int (*cudnn)(void) = dlsym(dlopen("libsecond.so", RTLD_NOW), "cudnnGetVersion");
  int (*namesake)(void) = dlsym(dlopen("libsecond.so", RTLD_NOW), "cuCtxSynchronize_v2");
  printf("%d %d %d\n", chain(), cudnn(), namesake());

  dlerror();
  void* driver = dlopen("libcuda.so.1", RTLD_NOW);
  int (*allocate)(unsigned long long*, size_t) = dlsym(driver, "cuMemAlloc_v2");
  const int clean = dlerror() == NULL;
  unsigned long long address = 0;
  printf("%d %d\n", clean, allocate(&address, 512 << 20));
}
#endif
