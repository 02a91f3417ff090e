#include "protocol/spec_scheduling.h"

#include <algorithm>

#include "base/text.h"
#include "core/model/name.h"
#include "protocol/spec_workload.h"

namespace stoker {
namespace {

constexpr int kMostPriority = 1'000'000'000;
constexpr std::size_t kMaxNear = 16;

Result<> check_neighbour(std::string_view neighbour) {
  if (!neighbour.contains('=')) {
    return check_name(neighbour);
  }
  const auto [key, value] = cut(neighbour, '=');
  TRY(check_label_key(key));
  return check_label_value(value);
}

doc::Fields topology_fields(Topology& topology) {
  const auto label = doc::maybe(doc::checked_text(check_label_key));
  return {doc::field("require", topology.require, label), doc::field("prefer", topology.prefer, label)};
}

Result<Topology> read_topology(const doc::Input& input) {
  if (input.value.kind != doc::Kind::Mapping) {
    return input.refuse("say how strict it is; write it like {{require: rack}} or {{prefer: rack}}");
  }
  return doc::record(topology_fields).read(input);
}

doc::Value write_topology(const Topology& topology) {
  return topology == Topology{} ? doc::Value() : doc::record(topology_fields).write(topology);
}

}  // namespace

doc::Fields scheduling_fields(SchedulingPolicy& policy) {
  return {
      doc::field("pool", policy.where.pool, doc::maybe(doc::checked_text(check_name))),
      doc::field("node_labels", policy.where.node_labels, labels_format()),
      doc::field("near", policy.where.near, name_list(check_neighbour, kMaxNear)),
      doc::field("priority", policy.priority, doc::whole_number(-kMostPriority, kMostPriority)),
      doc::field("preemptible", policy.preemptible, doc::truth()),
  };
}

doc::Format<Topology> topology_format() {
  return {read_topology, write_topology};
}

doc::Format<std::vector<std::string>> name_list(doc::TextCheck check, std::size_t most) {
  const auto format = doc::one_or_more(doc::checked_text(check));
  const auto read = [format, most](const doc::Input& input) -> Result<std::vector<std::string>> {
    if (input.value.items.size() > most) {
      return input.refuse("the limit is {} names; drop some", most);
    }
    std::vector<std::string> names;
    for (std::string& name : TRY(format.read(input))) {
      if (std::ranges::count(names, name) == 0) {
        names.push_back(std::move(name));
      }
    }
    return names;
  };
  return {read, format.write};
}

}  // namespace stoker
