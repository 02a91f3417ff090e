#include "roles/sim/scenario_input.h"

#include <set>

#include "base/text.h"
#include "platform/gpu/discovery.h"
#include "protocol/suggestion.h"

namespace stoker::sim {
namespace {

Result<std::vector<Gpu>> make_gpus(std::string_view text) {
  std::vector<Gpu> gpus;
  for (NodeGpu& made : TRY(simulate_gpus(text, "")).gpus) {
    gpus.push_back(std::move(made.gpu));
  }
  return gpus;
}

Result<Node> node_like(const scenario::Scenario& scenario, std::string_view text) {
  std::vector<std::string> names;
  for (const scenario::NodeEntry& entry : scenario.nodes) {
    if (entry.node.name == text) {
      return entry.node;
    }
    names.push_back(entry.node.name);
  }
  if (!parse_integer(text.substr(0, text.find_first_of("xX")))) {
    return fail(ErrorCode::InvalidInput, "{} is neither GPUs such as 8xH100-80GB nor a node{}{}", quote(text),
                names.empty() ? "" : "; ", names.empty() ? "" : suggest(text, names));
  }
  return Node{.cpu = scenario::kAmpleCpu, .memory = scenario::kAmpleMemory, .gpus = TRY(make_gpus(text))};
}

}  // namespace

Result<scenario::Scenario> read_scenario(std::string_view bytes, std::string_view file) {
  return scenario::read(bytes, file, make_gpus);
}

Result<std::vector<std::string>> add_nodes(scenario::Scenario& scenario, std::string_view text) {
  const std::size_t times = text.find_first_of("xX");
  const std::int64_t count = parse_integer(text.substr(0, times)).value_or(0);
  if (times == std::string_view::npos || count < 1) {
    return fail(ErrorCode::InvalidInput,
                "{} is not a count of nodes and their kind; write it like 2x8xH100-80GB or 2xNODE",
                quote(text));
  }
  if (count > scenario::kMaxNodes - std::ssize(scenario.nodes)) {
    return fail(ErrorCode::InvalidInput, "a scenario has at most {} nodes; add fewer", scenario::kMaxNodes);
  }
  Node node = TRY(node_like(scenario, text.substr(times + 1)));
  std::set<std::string> taken;
  for (const scenario::NodeEntry& entry : scenario.nodes) {
    taken.insert(entry.node.name);
  }
  std::vector<std::string> names;
  for (int number = 1; std::ssize(names) < count; ++number) {
    node.name = fmt::format("added-{}", number);
    if (!taken.contains(node.name)) {
      names.push_back(node.name);
      scenario.nodes.push_back({node});
    }
  }
  return names;
}

}  // namespace stoker::sim
