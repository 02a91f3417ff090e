#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "base/units.h"

namespace stoker {

enum class PoolStrategy : std::uint8_t { Pack, Spread };

struct Pool {
  PoolStrategy strategy = PoolStrategy::Pack;
  bool mix_tenants = false;      // several tenants may have shares of one GPU
  bool change_mig_mode = false;  // MIG is turned on and off for a drained GPU, as work needs

  bool operator==(const Pool&) const = default;
};

// Only the ratios between models matter, so any currency and measure of speed will do. Both are above zero.
struct GpuModel {
  double price = 1;  // for an hour
  double speed = 1;

  bool operator==(const GpuModel&) const = default;
};

// Round prices in dollars, and memory bandwidth in GB/s, which bounds most models' speed.
std::map<std::string, GpuModel> default_gpu_models();

// What an administrator tells the scheduler.
struct SchedulerSettings {
  Duration min_run_time = 1min;  // before work can be evicted
  Duration half_life = 24h;      // of the recent use that tempers a tenant's weight
  std::vector<std::string> topology_labels{"rack", "zone", "region"};  // the tightest first
  std::map<std::string, Pool> pools;                                  // one that is not here has the defaults
  std::map<std::string, GpuModel> gpu_models = default_gpu_models();  // by model or family

  bool operator==(const SchedulerSettings&) const = default;
};

}  // namespace stoker
