#include "roles/agent/leftovers.h"

#include <algorithm>

#include "platform/os/log.h"
#include "protocol/json.h"

namespace stoker {
namespace {

constexpr int kPositionBits = 16;
constexpr int kEverywhere = (1 << kPositionBits) - 1;

int positions_of(const std::optional<Slice>& slice) {
  if (!slice || slice->start < 0 || slice->size < 1 || slice->size > kPositionBits - slice->start) {
    return kEverywhere;
  }
  return ((1 << slice->size) - 1) << slice->start;
}

Result<GpuTraces> load(const Path& file) {
  if (!path_exists(file)) {
    return GpuTraces{};
  }
  return from_json<GpuTraces>(TRY(read_file(file))).context(file.native());
}

}  // namespace

bool overlap(const std::optional<Slice>& one, const std::optional<Slice>& other) {
  return (positions_of(one) & positions_of(other)) != 0;
}

Leftovers::Leftovers(Path file) : file_(std::move(file)) {
  const Result<GpuTraces> loaded = load(file_);
  log::if_failed(loaded);
  saved_ = loaded ? loaded->traces : std::vector{GpuTrace{TenantId{}, kEverywhere}};
  for (const GpuTrace& trace : saved_) {
    since_scrub_[trace.tenant] |= trace.positions;
  }
}

// The file is not flushed, since a GPU's memory does not outlast a power cut.
Result<> Leftovers::enter(ReplicaId replica, TenantId tenant, const std::optional<Slice>& slice) {
  present_[replica] = {tenant, positions_of(slice)};
  Positions all = before_scrub_;
  for (const auto& [owner, positions] : since_scrub_) {
    all[owner] |= positions;
  }
  for (const auto& [id, trace] : present_) {
    all[trace.tenant] |= trace.positions;
  }
  GpuTraces record;
  for (const auto& [owner, positions] : all) {
    if (positions != 0) {
      record.traces.push_back({owner, positions});
    }
  }
  if (record.traces != saved_) {
    TRY(replace_file(file_, to_json(record), 0600));
    saved_ = std::move(record.traces);
  }
  return {};
}

void Leftovers::leave(ReplicaId replica) {
  if (const auto entry = present_.extract(replica)) {
    since_scrub_[entry.mapped().tenant] |= entry.mapped().positions;
  }
}

bool Leftovers::of_others_in(const std::optional<Slice>& slice, std::optional<TenantId> tenant) const {
  const auto counts = [&](const Positions::value_type& left) {
    return left.first != tenant && (left.second & positions_of(slice)) != 0;
  };
  return std::ranges::any_of(before_scrub_, counts) || std::ranges::any_of(since_scrub_, counts);
}

void Leftovers::scrub_began() {
  for (const auto& [tenant, positions] : std::exchange(since_scrub_, {})) {
    before_scrub_[tenant] |= positions;
  }
}

void Leftovers::scrub_succeeded(const std::optional<Slice>& slice) {
  for (auto& [tenant, positions] : before_scrub_) {
    positions &= ~positions_of(slice);
  }
  std::erase_if(before_scrub_, [](const auto& left) { return left.second == 0; });
}

}  // namespace stoker
