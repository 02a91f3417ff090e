#pragma once
#include <cstdlib>
inline double tune(const char* n, double d) {
  const char* v = getenv(n);
  return v ? atof(v) : d;
}
