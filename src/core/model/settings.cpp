#include "core/model/settings.h"

namespace stoker {

std::map<std::string, GpuModel> default_gpu_models() {
  return {
      {"T4", {0.35, 320}},         {"L4", {0.60, 300}},         {"L40S", {1.50, 864}},
      {"V100", {1.10, 900}},       {"A30", {1.10, 933}},        {"A100-40GB", {1.90, 1555}},
      {"A100-80GB", {2.50, 2039}}, {"H100-80GB", {4.20, 3350}}, {"H200", {6.00, 4800}},
      {"B200", {10.00, 8000}},
  };
}

}  // namespace stoker
