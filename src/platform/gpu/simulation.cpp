#include <algorithm>
#include <array>

#include "base/text.h"
#include "platform/gpu/discovery.h"
#include "platform/gpu/simulated_hardware.h"
#include "platform/os/crypto.h"

namespace stoker {
namespace {

constexpr std::int64_t kMaxSimulatedGpus = 64;

struct Model {
  std::string_view name;
  Bytes memory;  // as the driver reports it, which can be less than the size on the box
};

constexpr std::array<Model, 10> kModels{{
    {"T4", mebibytes(15360)},
    {"L4", mebibytes(23034)},
    {"L40S", mebibytes(46068)},
    {"V100", mebibytes(16384)},
    {"A30", mebibytes(24576)},
    {"A100-40GB", mebibytes(40960)},
    {"A100-80GB", mebibytes(81920)},
    {"H100-80GB", mebibytes(81559)},
    {"H200", mebibytes(143771)},
    {"B200", mebibytes(183359)},
}};

Result<Model> find_model(std::string_view wanted) {
  std::vector<std::string_view> all;
  std::vector<std::string_view> matching;
  for (const Model& model : kModels) {
    all.push_back(model.name);
    if (model_matches(wanted, model.name)) {
      matching.push_back(model.name);
    }
  }
  if (matching.empty()) {
    return fail(ErrorCode::InvalidInput, "cannot simulate the GPU model \"{}\"; choose from {}", wanted,
                fmt::join(all, ", "));
  }
  if (matching.size() > 1) {
    return fail(ErrorCode::InvalidInput, "{} comes in several sizes; write {}", wanted,
                fmt::join(matching, " or "));
  }
  return *std::ranges::find(kModels, matching.front(), &Model::name);
}

std::string simulated_uuid(std::string_view node_name, int index, std::string_view model) {
  const std::string hex = sha256(fmt::format("{}/{}/{}", node_name, index, model));
  return fmt::format("GPU-{}-{}-{}-{}-{}", hex.substr(0, 8), hex.substr(8, 4), hex.substr(12, 4),
                     hex.substr(16, 4), hex.substr(20, 12));
}

}  // namespace

Result<GpuInventory> simulate_gpus(std::string_view text, std::string_view node_name) {
  Failure malformed =
      fail(ErrorCode::InvalidInput,
           "\"{}\" is not a list of GPUs to simulate; write counts and models, like 2xA100-80GB or 1xL4,2xT4",
           text);
  std::vector<Gpu> gpus;
  for (const std::string_view part : split(text, ',')) {
    const std::size_t times = part.find_first_of("xX");
    const std::optional<std::int64_t> count = parse_integer(trim(part.substr(0, times)));
    if (times == std::string_view::npos || !count || *count < 1) {
      return malformed;
    }
    if (*count > kMaxSimulatedGpus - std::ssize(gpus)) {
      return fail(ErrorCode::InvalidInput, "a node can simulate at most {} GPUs, and \"{}\" is more",
                  kMaxSimulatedGpus, text);
    }
    const Model model = TRY(find_model(trim(part.substr(times + 1))));
    const std::vector<MigProfile> profiles = simulated_mig_profiles(model.name);
    for (std::int64_t made = 0; made < *count; ++made) {
      const int index = static_cast<int>(gpus.size());
      gpus.push_back({.index = index,
                      .uuid = simulated_uuid(node_name, index, model.name),
                      .model = std::string(model.name),
                      .memory = model.memory,
                      .simulated = true,
                      .mig_profiles = profiles});
    }
  }
  if (gpus.empty()) {
    return malformed;
  }
  wire_simulated_gpus(gpus);
  GpuInventory inventory;
  for (Gpu& gpu : gpus) {
    inventory.gpus.push_back({std::move(gpu)});
  }
  return inventory;
}

}  // namespace stoker
