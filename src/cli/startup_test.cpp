#include "cli/startup.h"

#include <gtest/gtest.h>

#include <csignal>

namespace stoker {
namespace {

constexpr Time kStart = Time() + 1h;

TEST(Shutdown, OnlyALaterCtrlCCutsItShort) {
  Shutdown shutdown;

  EXPECT_EQ(shutdown.note(SIGINT, kStart), Shutdown::Step::Drain);
  EXPECT_EQ(shutdown.note(SIGINT, kStart + 5ms), Shutdown::Step::None);
  EXPECT_EQ(shutdown.note(SIGTERM, kStart + 2s), Shutdown::Step::None);
  EXPECT_EQ(shutdown.note(SIGINT, kStart + 2s), Shutdown::Step::CutShort);
}

TEST(Shutdown, CtrlCAfterSigtermIsAFirstOne) {
  Shutdown shutdown;

  EXPECT_EQ(shutdown.note(SIGTERM, kStart), Shutdown::Step::Drain);
  EXPECT_FALSE(shutdown.stops_replicas());
  EXPECT_EQ(shutdown.note(SIGINT, kStart + 1min), Shutdown::Step::Drain);
  EXPECT_TRUE(shutdown.stops_replicas());
}

}  // namespace
}  // namespace stoker
