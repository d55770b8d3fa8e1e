/* Usage: probe LIBRARY. Exits 0 if the library loads under RTLD_NOW and its entry() returns 0. */
#include <dlfcn.h>
#include <stdio.h>

long PyLong_FromLong(long value) { return value; } /* as an interpreter would export it */

int main(int count, char **words) {
  void *library = count == 2 ? dlopen(words[1], RTLD_NOW) : NULL;
  if (!library) {
    puts(dlerror());
    return 1;
  }
  int (*entry)(void) = (int (*)(void))dlsym(library, "entry");
  return entry && entry();
}
