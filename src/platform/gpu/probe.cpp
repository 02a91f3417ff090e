#include "platform/gpu/probe.h"

#include "platform/gpu/driver.h"
#include "platform/gpu/wait_for.h"
#include "platform/os/clock.h"

namespace stoker {
namespace {

constexpr Duration kBetweenSamples = 500ms;

// Some figures need an earlier sample to be compared with.
Result<std::vector<GpuSample>> sample_twice(EventLoop& loop, GpuDriver& driver) {
  const auto sample = [&](auto done) { driver.sample(std::move(done)); };
  TRY(wait_for<std::vector<GpuSample>>(loop, sample));
  Timer pause(loop);
  return wait_for<std::vector<GpuSample>>(loop, [&](auto done) {
    pause.after(kBetweenSamples, [&sample, done = std::move(done)]() mutable { sample(std::move(done)); });
  });
}

}  // namespace

Result<std::string> probe_gpus(std::span<const std::string> arguments, const DriverPlaces& places) {
  const std::string action = arguments.empty() ? "" : arguments.front();
  const bool looks = arguments.size() == 1 && (action == "discover" || action == "sample");
  const bool works = arguments.size() == 2 && (action == "diagnose" || action == "scrub");
  if (!looks && !works) {
    return fail(ErrorCode::InvalidInput,
                "gpu-helper takes `discover`, `sample`, `diagnose UUID` or `scrub UUID`");
  }
  Time began = now();
  const GpuInventory inventory = TRY(discover_gpus(std::nullopt, places));
  helper::Probed probed{.driver = inventory.driver_version,
                        .checkpoints = inventory.checkpoints,
                        .checkpoints_note = inventory.checkpoints_note,
                        .warnings = inventory.warnings};
  for (const NodeGpu& found : inventory.gpus) {
    probed.gpus.push_back(found.gpu);
  }
  EventLoop loop;
  const std::unique_ptr<GpuDriver> driver = GpuDriver::open(loop, inventory, [](const XidEvent&) {});
  std::unique_ptr<GpuDriver::Errand> errand;
  if (action != "discover") {
    began = now();
  }
  if (action == "sample") {
    probed.samples = TRY(sample_twice(loop, *driver));
  } else if (action == "diagnose") {
    TRY(wait_for<void>(loop,
                       [&](auto done) { errand = driver->diagnose(arguments.back(), std::move(done)); }));
  } else if (action == "scrub") {
    probed.scrubbed = TRY(
        wait_for<Bytes>(loop, [&](auto done) { errand = driver->scrub(arguments.back(), std::move(done)); }));
  }
  probed.took = now() - began;
  return to_json(probed);
}

}  // namespace stoker
