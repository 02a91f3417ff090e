#include "protocol/relay_messages.h"

#include "base/text.h"

namespace stoker {

std::string binding_line(const RelayBinding& binding) {
  return fmt::format("{} {}\n", binding.replica, binding.waiting);
}

std::string answer_line(const Result<>& connected) {
  if (connected) {
    return "yes\n";
  }
  return fmt::format("no {}\n", cut(connected.error().message, '\n').first.substr(0, kMaxRelayLine / 2));
}

std::optional<RelayBinding> parse_binding(std::string_view line) {
  const auto [id, count] = cut(line, ' ');
  const std::optional<ReplicaId> replica = ReplicaId::parse(id);
  const std::int64_t waiting = parse_integer(count).value_or(-1);
  if (!replica || waiting < 0) {
    return std::nullopt;
  }
  return RelayBinding{*replica, static_cast<std::size_t>(waiting)};
}

Result<> parse_answer(std::string_view line) {
  if (line == "yes") {
    return {};
  }
  return fail(ErrorCode::Unavailable, "{}", to_valid_utf8(cut(line, ' ').second));
}

}  // namespace stoker
