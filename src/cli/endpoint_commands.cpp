#include "base/text.h"
#include "cli/command.h"
#include "cli/deploy.h"
#include "cli/endpoint.h"
#include "cli/invoke.h"
#include "cli/logs.h"
#include "protocol/suggestion.h"

namespace stoker::cli {
namespace {

void add_deploy(const Command& root) {
  const auto deploy = root.define(run_deploy, "deploy", "Deploy the endpoints of a Python or spec file",
                                  "stoker deploy app.py\n"
                                  "stoker deploy endpoint.yaml --set gpu=A100 --set env.MODE=fast --dry-run");
  SpecOverrides& overrides = deploy.options.overrides;
  deploy.command.argument("FILE", deploy.options.file, "A .py file, or specs in YAML or JSON");
  deploy.command.flag("--dry-run", deploy.options.dry_run, "Only print the specs with every default");
  deploy.command.option("--name", "NAME", overrides.name,
                        "Rename the file's endpoint, or pick one of several");
  deploy.command.option("--set", "FIELD=VALUE", overrides.settings, "Override a field; may be repeated");
  deploy.add_json_flag();
}

void add_invoke(const Command& root) {
  const auto invoke = root.define(run_invoke, "invoke", "Call an endpoint and print its answer",
                                  "stoker invoke word-count --data '{\"text\": \"one two\"}'\n"
                                  "stoker invoke my-class.predict --data @input.json\n"
                                  "stoker invoke my-server/healthz");
  invoke.command.argument("ENDPOINT", invoke.options.target, "NAME, NAME.METHOD or NAME/PATH");
  invoke.command.option("-d,--data", "JSON", invoke.options.data,
                        "The body, or @FILE, or - for standard input");
  invoke.add_json_flag("Print the body of an error too");
}

void add_logs(const Command& root) {
  const auto logs = root.define(run_logs, "logs", "Print the output of an endpoint or a job",
                                "stoker logs word-count --tail 20 -f\nstoker logs train -f");
  logs.command.argument("NAME", logs.options.name, "An endpoint, or a job's name or id");
  logs.command.flag("-f,--follow", logs.options.follow, "Keep printing new lines; for a job, until it ends");
  const auto store_tail = [&tail = logs.options.tail](const std::string& text) -> Result<> {
    const std::int64_t count = parse_integer(text).value_or(-1);
    if (count < 0 || !std::in_range<int>(count)) {
      return fail(ErrorCode::InvalidInput, "{} is not a number of lines", quote(text));
    }
    tail = static_cast<int>(count);
    return {};
  };
  logs.command.read_option("-n,--tail", "N", store_tail, "Start at the last N lines");
  logs.add_json_flag("Print a JSON array; with -f, an object on each line");
}

void add_endpoint(const Command& root) {
  const Command group = root.group("endpoint", "List, show, cool and delete endpoints",
                                   "stoker endpoint list\nstoker endpoint get word-count");
  group.define(run_endpoint_list, "list", "List the endpoints", "stoker endpoint list").add_json_flag();
  const auto get = group.define(run_endpoint_get, "get", "Show its state, tiers, replicas and recent exits",
                                "stoker endpoint get word-count");
  const auto cool =
      group.define(run_endpoint_cool, "cool", "Park or stop its replicas once their calls end",
                   "stoker endpoint cool word-count\nstoker endpoint cool word-count --to fresh");
  const auto remove = group.define(run_endpoint_delete, "delete", "Stop its replicas and forget it",
                                   "stoker endpoint delete word-count");
  cool.command.option("--to", "TIER", cool.options.tier,
                      "parked keeps the replicas, fork the template, and fresh neither; by default the first "
                      "that it can use");
  for (const Definition<EndpointOptions>& named : {get, cool, remove}) {
    named.command.argument("NAME", named.options.name, "The endpoint");
    named.add_json_flag();
  }
}

}  // namespace

void add_endpoint_commands(const Command& root) {
  add_deploy(root);
  add_invoke(root);
  add_logs(root);
  add_endpoint(root);
}

}  // namespace stoker::cli
