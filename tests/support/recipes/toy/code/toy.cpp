#include "toy.h"

#include <math.h>

// Against a new glibc, expf and an exception would both tie this to the build host.
int toy_answer(float zero) {
  try {
    throw 41;
  } catch (int thrown) {
    return thrown + static_cast<int>(expf(zero));
  }
}
