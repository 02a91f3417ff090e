#include "cli/sim_scenario.h"

#include "base/text.h"
#include "cli/api_client.h"
#include "cli/console.h"
#include "roles/sim/expectations.h"
#include "roles/sim/scenario_input.h"
#include "roles/sim/scenario_report.h"
#include "roles/sim/simulation.h"

namespace stoker::cli {
namespace {

Result<sim::Outcome> run_with_progress(const scenario::Scenario& scenario) {
  ProgressLine line;
  return sim::run_scenario(scenario, [&](std::string_view text) { line.show(text); });
}

Result<> compare_with_more_nodes(const scenario::Scenario& scenario, const SimScenarioOptions& options) {
  scenario::Scenario larger = scenario;
  std::vector<std::string> added;
  for (const std::string& text : options.add_nodes) {
    const std::vector<std::string> names = TRY(sim::add_nodes(larger, text).context("--add-nodes"));
    added.insert(added.end(), names.begin(), names.end());
  }
  const sim::Outcome before = TRY(run_with_progress(scenario));
  const sim::Outcome after = TRY(run_with_progress(larger));
  return deliver(sim::report_added_nodes(before, after, added), options);
}

}  // namespace

Result<> run_sim_scenario(const SimScenarioOptions& options) {
  TRY(check_sim_output(options.report));
  const scenario::Scenario scenario =
      TRY(sim::read_scenario(TRY(read_sim_input(options.file)), options.file.native()));
  if (!options.add_nodes.empty()) {
    return compare_with_more_nodes(scenario, options);
  }
  const sim::Outcome outcome = TRY(run_with_progress(scenario));
  TRY(deliver(sim::report_scenario(outcome), options));
  if (const std::vector<std::string> faults = sim::unmet(scenario.expect, outcome); !faults.empty()) {
    return fail(ErrorCode::Conflict, "it did not go as expected:\n{}", fmt::join(faults, "\n"));
  }
  return {};
}

Result<> run_sim_export(const SimExportOptions& options) {
  ApiClient client = TRY(ApiClient::from_settings());
  const std::string text = TRY(client.fetch(
      {.url = options.json ? "/v1/scenario" : "/v1/scenario.yaml", .max_response = kMaxSimInputSize}));
  return options.json ? print_json(text) : print_result(trim(text));
}

}  // namespace stoker::cli
