#include "protocol/gpu_api.h"

#include <algorithm>

#include "base/text.h"
#include "protocol/admin_api.h"
#include "protocol/fields.h"
#include "protocol/model_fields.h"
#include "protocol/suggestion.h"

namespace stoker {
namespace api {

BOOST_DESCRIBE_ENUM(GpuState, Quarantined, Gone, NodeDown, Strained, InUse, Free)

BOOST_DESCRIBE_STRUCT(GpuHolderView, (), (tenant, name, id, grant, gpus, memory_used, compute_pct))
BOOST_DESCRIBE_STRUCT(QuarantineView, (), (reason, since, next_step))
BOOST_DESCRIBE_STRUCT(GpuListing, (),
                      (id, node, index, model, simulated, state, reason, memory, memory_allocated,
                       compute_allocated, holders, uses, reading, read_at, stale, quarantine, driver,
                       numa_node, links, mig_mode, mig_mode_stuck, mig_profiles, checkpoints,
                       checkpoints_note))

}  // namespace api

STOKER_ENUM_NAMES(api::GpuState);
STOKER_JSON(api::GpuListing);
STOKER_JSON(std::vector<api::GpuListing>);

namespace api {
namespace {

constexpr std::size_t kMaxReasonLength = 1000;
constexpr int kMaxXid = 999;

Result<> check_reason(std::string_view reason) {
  const auto is_control = [](char letter) { return std::iscntrl(static_cast<unsigned char>(letter)) != 0; };
  if (reason.size() > kMaxReasonLength || std::ranges::any_of(reason, is_control)) {
    return fail(ErrorCode::InvalidInput, "write it on one line, in up to {} bytes", kMaxReasonLength);
  }
  return {};
}

Result<> read_body(std::string_view body, const doc::Fields& fields) {
  const doc::Value value =
      TRY(doc::parse_json(trim(body).empty() ? "{}" : body, "").context("the request's body"));
  return doc::read_fields({value, ""}, fields);
}

}  // namespace

Result<> check_gpu_reference(std::string_view text) {
  const auto [node, index] = cut(text, ':');
  if (!check_node_name(node) || (text.contains(':') && !parse_integer(index))) {
    return fail(ErrorCode::InvalidInput,
                "{} does not name a GPU; write NODE:INDEX, or its UUID or the start of that", quote(text));
  }
  return {};
}

Result<std::string> read_quarantine_request(std::string_view body) {
  std::string reason;
  TRY(read_body(body, {doc::field("reason", reason, doc::checked_text(check_reason))}));
  return std::string(trim(reason));
}

Result<InjectGpuFault> read_inject_request(std::string_view body) {
  std::optional<int> xid;
  std::optional<std::string> name;
  TRY(read_body(body, {doc::field("xid", xid, doc::maybe(doc::whole_number(1, kMaxXid))),
                       doc::field("fault", name, doc::maybe(doc::checked_text()))}));
  if (xid.has_value() == name.has_value()) {
    return fail(ErrorCode::InvalidInput, "xid, fault: give one of the two");
  }
  if (xid) {
    return InjectGpuFault{.fault = InjectedFault::Xid, .xid = *xid};
  }
  const InjectedFault fault = enum_from_name<InjectedFault>(to_lower(*name)).value_or(InjectedFault::Xid);
  if (fault == InjectedFault::Xid) {
    return fail(ErrorCode::InvalidInput,
                "fault: expected lost, diagnostic, throttle, saturate or clear, but found {}", quote(*name));
  }
  return InjectGpuFault{.fault = fault};
}

}  // namespace api
}  // namespace stoker
