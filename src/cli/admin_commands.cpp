#include "cli/command.h"

namespace stoker::cli {

void add_admin_commands(const Command&) {}

}  // namespace stoker::cli
