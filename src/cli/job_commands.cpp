#include "cli/command.h"

namespace stoker::cli {

void add_job_commands(const Command&) {}

}  // namespace stoker::cli
