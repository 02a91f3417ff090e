#include "platform/os/log.h"

#define SPDLOG_FMT_EXTERNAL
#include <spdlog/logger.h>
#include <spdlog/sinks/ansicolor_sink.h>

namespace stoker::log {
namespace {

spdlog::logger make_logger() {
  spdlog::logger logger("stoker", std::make_shared<spdlog::sinks::ansicolor_stderr_sink_mt>());
  logger.set_pattern("%Y-%m-%d %H:%M:%S.%e %^%-7l%$ %v");
  return logger;
}

}  // namespace

void write(Level level, std::string_view message) {
  static spdlog::logger logger = make_logger();
  logger.log(level == Level::Info ? spdlog::level::info : spdlog::level::warn, message);
}

}  // namespace stoker::log
