#include "base/result.h"

#include <cstdio>
#include <cstdlib>

namespace stoker {

void check_failed(const char* condition, const char* file, int line) {
  fmt::print(stderr, "stoker: internal error at {}:{}: {} does not hold; please report this\n", file, line,
             condition);
  std::abort();
}

}  // namespace stoker
