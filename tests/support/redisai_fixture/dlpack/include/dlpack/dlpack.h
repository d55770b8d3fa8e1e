/* A test fixture, not DLPack. It is here so that the build must find this folder. */
#include <stdint.h>

typedef struct {
  int64_t shape[8];
  size_t rank, count;
  float values[64];
} FixtureTensor;
