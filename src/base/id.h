#pragma once

#include <fmt/format.h>

#include <compare>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>

namespace stoker {

std::string id_to_text(std::int64_t value);
std::optional<std::int64_t> id_from_text(std::string_view text);

// Sixty random bits, shown as twelve letters and digits. Zero means none.
template <typename Tag>
struct Id {
  std::int64_t value = 0;

  static std::optional<Id> parse(std::string_view text) {
    const std::optional<std::int64_t> parsed = id_from_text(text);
    return parsed ? std::optional(Id{*parsed}) : std::nullopt;
  }
  std::string text() const { return id_to_text(value); }
  explicit operator bool() const { return value != 0; }
  auto operator<=>(const Id&) const = default;
};

using TenantId = Id<struct TenantTag>;
using EndpointId = Id<struct EndpointTag>;
using RevisionId = Id<struct RevisionTag>;
using ReplicaId = Id<struct ReplicaTag>;
using NodeId = Id<struct NodeTag>;
using SandboxId = Id<struct SandboxTag>;
using JobId = Id<struct JobTag>;

// An endpoint or a job, for what they have in common, such as a log.
using OwnerId = Id<struct OwnerTag>;
constexpr OwnerId as_owner(EndpointId id) {
  return {id.value};
}
constexpr OwnerId as_owner(JobId id) {
  return {id.value};
}

// Makes ids from a seed, so that a simulation replays. They are unique, but no secret.
class IdSource {
 public:
  explicit IdSource(std::uint64_t seed) : state_(seed) {}

  template <typename IdType>
  IdType next() {
    return IdType{next_value()};
  }

 private:
  std::int64_t next_value();

  std::uint64_t state_;
};

}  // namespace stoker

template <typename Tag>
struct std::hash<stoker::Id<Tag>> {
  std::size_t operator()(stoker::Id<Tag> id) const noexcept { return static_cast<std::size_t>(id.value); }
};

template <typename Tag>
struct fmt::formatter<stoker::Id<Tag>> : fmt::formatter<std::string_view> {
  auto format(stoker::Id<Tag> id, format_context& context) const {
    return formatter<std::string_view>::format(id.text(), context);
  }
};
