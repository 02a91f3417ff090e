#include "cli/command.h"

namespace stoker::cli {

void add_sim_commands(const Command&) {}

}  // namespace stoker::cli
