#pragma once

#include <vector>

#include "base/id.h"
#include "base/units.h"

namespace stoker::scale {

struct HeldTemplate {
  RevisionId revision;
  Bytes memory;
  Duration time_saved{};  // by one fork, against a fresh start
  Time last_used;
  bool in_use = false;  // it has replicas, and stays
};

// The start time that it saves for each byte and each moment that it is kept.
double worth(const HeldTemplate& held, Time now);

// The templates to drop so that the rest fit in `budget`: first those that save the least start time for each
// byte, counting a template for less the longer it has gone unused.
std::vector<RevisionId> templates_to_drop(std::vector<HeldTemplate> templates, Bytes budget, Time now);

}  // namespace stoker::scale
