#include "platform/sandbox/numa.h"

#include <algorithm>

#include "base/text.h"

namespace stoker {
namespace {

constexpr std::string_view kNodePrefix = "node";
constexpr std::string_view kTotalLabel = "MemTotal:";

// `list` is like "0-23,48-71".
bool lists_cpu(std::string_view list, int cpu) {
  return std::ranges::any_of(split(trim(list), ','), [&](std::string_view range) {
    const auto [first, last] = cut(range, '-');
    return cpu >= parse_integer(first).value_or(0) &&
           cpu <= parse_integer(last.empty() ? first : last).value_or(-1);
  });
}

// From a line such as "Node 0 MemTotal:  16384 kB".
Bytes total_memory(std::string_view figures) {
  const std::size_t label = figures.find(kTotalLabel);
  if (label == std::string_view::npos) {
    return {};
  }
  return kibibytes(
      parse_integer(cut(trim(figures.substr(label + kTotalLabel.size())), ' ').first).value_or(0));
}

}  // namespace

NumaNodes read_numa_nodes(const std::vector<int>& usable, const Path& folder) {
  NumaNodes nodes;
  for (const std::string& name : list_folder(folder).value_or(std::vector<std::string>())) {
    const std::optional<std::int64_t> number =
        name.starts_with(kNodePrefix) ? parse_integer(name.substr(kNodePrefix.size())) : std::nullopt;
    if (!number) {
      continue;
    }
    NumaNode node{usable, total_memory(read_file(folder / name / "meminfo").value_or(""))};
    const std::string list = read_file(folder / name / "cpulist").value_or("");
    std::erase_if(node.cpus, [&](int cpu) { return !lists_cpu(list, cpu); });
    if (!node.cpus.empty()) {
      nodes.emplace(static_cast<int>(*number), std::move(node));
    }
  }
  return nodes.size() > 1 ? nodes : NumaNodes();
}

std::string cpus_beside_gpus(const NumaNodes& nodes, const Allocation& allocation) {
  const auto found = allocation.numa_node ? nodes.find(*allocation.numa_node) : nodes.end();
  if (found == nodes.end()) {
    return {};
  }
  const NumaNode& node = found->second;
  if (allocation.cpu_cap > kOneCpu * std::ssize(node.cpus) || allocation.memory_cap > node.memory) {
    return {};
  }
  return fmt::format("{}", fmt::join(node.cpus, ","));
}

std::string memory_beside_gpus(const NumaNodes& nodes, const Allocation& allocation) {
  return allocation.numa_node && nodes.contains(*allocation.numa_node) ? std::to_string(*allocation.numa_node)
                                                                       : "";
}

}  // namespace stoker
