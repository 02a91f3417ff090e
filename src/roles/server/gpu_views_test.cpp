#include "roles/server/gpu_views.h"

#include <gtest/gtest.h>

#include "core/control/nodes.h"

namespace stoker::api {
namespace {

constexpr NodeId kNode{1};
constexpr Time kStart{1000s};

class GpuViews : public testing::Test {
 protected:
  GpuViews() { control::node_connected(step(), node_, {}, {}); }

  control::Step step() { return {state_, effects_, kStart}; }
  GpuListing listing_at(Time now) const { return gpu_listings(state_, now).at(0); }

  Node node_{
      .id = kNode, .name = "n1", .gpus = {{.uuid = "GPU-a", .model = "A100", .memory = gibibytes(80)}}};
  control::State state_{0};
  control::Effects effects_;
};

TEST_F(GpuViews, AFigureIsShownOnlyIfTheDriverGaveItLately) {
  EXPECT_FALSE(listing_at(kStart).read_at);
  effects_ = {};

  control::gpu_readings_reported(step(), kNode, {.gpus = {{.uuid = "GPU-a", .temperature_c = 61}}});

  EXPECT_TRUE(effects_.records.empty());
  EXPECT_EQ(listing_at(kStart + 5s).reading.temperature_c, 61);
  EXPECT_NE(to_json(listing_at(kStart + 5s)).find(R"("power_mw":null)"), std::string::npos);
  const GpuListing later = listing_at(kStart + 5min);
  EXPECT_TRUE(later.stale);
  EXPECT_EQ(later.read_at, kStart);
  EXPECT_FALSE(later.reading.temperature_c);
}

TEST_F(GpuViews, ParkingDoesNotWorkWhileMigIsOn) {
  EXPECT_EQ(listing_at(kStart).checkpoints, Checkpoints::SameModel);

  node_.gpus[0].mig_mode = MigMode::On;
  control::node_changed(step(), node_);

  EXPECT_EQ(listing_at(kStart).checkpoints, Checkpoints::Unsupported);
}

}  // namespace
}  // namespace stoker::api
