#include "cli/admin.h"
#include "cli/command.h"

namespace stoker::cli {
namespace {

template <typename Options>
Definition<Options> define(const Command& group, Result<> (*run)(const Options&), const std::string& name,
                           const std::string& purpose, std::string_view examples) {
  const Definition<Options> defined = group.define(run, name, purpose, examples);
  defined.add_json_flag();
  return defined;
}

void add_switch(const Command& command, const std::string& name, Switch& target, const std::string& help) {
  command.flag("--" + name, target.on, help);
  command.flag("--no-" + name, target.off, "Take that back");
}

void add_tenant(const Command& root) {
  const Command group = root.group("tenant", "Make tenants, and set what they may use",
                                   "stoker tenant create research --quota 8\nstoker tenant list");
  const auto create = define(group, run_tenant_create, "create", "Make a tenant",
                             "stoker tenant create research --quota 8 --limit 16 --quota A100=4");
  const auto set = define(group, run_tenant_set, "set", "Change what is given, and keep the rest",
                          "stoker tenant set research --limit none --limit H100=2");
  for (const auto& [command, options] : {create, set}) {
    command.argument("NAME", options.name, "The tenant");
    command.option("--quota", "[MODEL=]GPUS", options.quotas, "Guaranteed; may be repeated for models");
    command.option("--limit", "[MODEL=]GPUS", options.limits,
                   "Never passed; may be repeated, and none removes it");
    command.option("--weight", "N", options.weight, "Its part of the GPUs that are lent; at first 1");
    add_switch(command, "host-network", options.host_network,
               "Let its jobs ask for their nodes' own network");
  }
  define(group, run_tenant_list, "list", "List the tenants, with what they use", "stoker tenant list");
  const auto remove = define(group, run_tenant_delete, "delete", "Delete a tenant that has no work left",
                             "stoker tenant delete research");
  remove.command.argument("NAME", remove.options.name, "The tenant");
}

void add_token(const Command& root) {
  const Command group =
      root.group("token", "Make, list and revoke tenants' tokens", "stoker token create --tenant research");
  const auto create =
      define(group, run_token_create, "create", "Print a new token", "stoker token create --tenant research");
  create.command.option("--tenant", "NAME", create.options.tenant, "Who it acts for");
  const auto list = define(group, run_token_list, "list", "List the tokens' ids", "stoker token list");
  list.command.option("--tenant", "NAME", list.options.tenant, "Only this tenant's");
  const auto revoke = define(group, run_token_revoke, "revoke", "Make a token useless at once",
                             "stoker token revoke 3kq9w2m7x5ha");
  revoke.command.argument("ID", revoke.options.name, "Its id, or the token itself");
}

void add_node(const Command& root) {
  const Command group =
      root.group("node", "Show nodes, and let machines join", "stoker node list\nstoker node join-token");
  define(group, run_node_list, "list", "List the nodes", "stoker node list");
  const auto get = define(group, run_node_get, "get", "Show a node and its GPUs", "stoker node get gpu-1");
  get.command.argument("NAME", get.options.name, "The node");
  const auto join = define(group, run_node_join_token, "join-token", "Print a token for `stoker agent`",
                           "stoker node join-token --ttl 10m");
  join.command.option("--ttl", "DURATION", join.options.life,
                      "How long nodes can join with it; by default 1h");
}

void add_pool(const Command& root) {
  const Command group = root.group("pool", "Show pools, and set how each is filled", "stoker pool list");
  define(group, run_pool_list, "list", "List the pools", "stoker pool list");
  const auto [command, options] = define(group, run_pool_set, "set", "Change how a pool is filled",
                                         "stoker pool set serving --strategy spread\n"
                                         "stoker pool set serving --change-mig-mode");
  command.argument("NAME", options.name, "The pool");
  command.option("--strategy", "pack|spread", options.strategy, "Fill nodes in turn, or use them evenly");
  add_switch(command, "mix-tenants", options.mix_tenants, "Let several tenants have shares of one GPU");
  add_switch(command, "change-mig-mode", options.change_mig_mode,
             "Turn MIG on or off for a drained GPU, as work needs");
}

template <typename Options>
Definition<Options> of_one_gpu(Definition<Options> defined) {
  defined.command.argument("GPU", defined.options.name, "NODE:INDEX, or its UUID or the start of that");
  return defined;
}

void add_gpu_health(const Command& group) {
  const auto quarantine =
      of_one_gpu(define(group, run_gpu_quarantine, "quarantine", "Move a GPU's work, and give it no more",
                        "stoker gpu quarantine gpu-1:3 --reason 'its fan rattles'"));
  quarantine.command.option("--reason", "TEXT", quarantine.options.reason, "Shown until it is released");
  of_one_gpu(define(group, run_gpu_release, "release", "Put a quarantined GPU back in service",
                    "stoker gpu release gpu-1:3"));
  const auto [command, options] =
      of_one_gpu(define(group, run_gpu_inject, "inject", "Give a simulated GPU a fault",
                        "stoker gpu inject gpu-1:3 --xid 79\nstoker gpu inject gpu-1:3 --fault clear"));
  command.option("--xid", "N", options.xid,
                 "A driver's error: 79 is the hardware's, and 31 an application's");
  command.option("--fault", "KIND", options.fault, "lost, diagnostic, throttle or saturate; clear ends them");
}

void add_gpu(const Command& root) {
  const Command group = root.group("gpu", "Show and quarantine GPUs, and set models' prices and speeds",
                                   "stoker gpu list\nstoker gpu get gpu-1:3");
  define(group, run_gpu_list, "list", "List every GPU, with its state and use", "stoker gpu list");
  of_one_gpu(define(group, run_gpu_get, "get", "Show a GPU's health, holders, slices and links",
                    "stoker gpu get gpu-1:3"));
  add_gpu_health(group);
  define(group, run_gpu_models, "models", "Show the prices and speeds that placement weighs",
         "stoker gpu models");
  const auto [command, options] = define(group, run_gpu_set, "set", "Change or add a model's price and speed",
                                         "stoker gpu set H100-80GB --price 3.5");
  command.argument("MODEL", options.name, "As in `stoker gpu list`");
  command.option("--price", "N", options.price, "For an hour, in the same currency as the others");
  command.option("--speed", "N", options.speed, "By the same measure as the others");
}

void add_scheduler(const Command& root) {
  const Command group =
      root.group("scheduler", "Show and change the scheduler's settings", "stoker scheduler get");
  define(group, run_scheduler_get, "get", "Show the settings", "stoker scheduler get");
  const auto [command, options] =
      define(group, run_scheduler_set, "set", "Change what is given, and keep the rest",
             "stoker scheduler set --min-run-time 5m --topology-labels rack,zone");
  command.option("--min-run-time", "DURATION", options.min_run_time,
                 "How long work runs before it can be evicted");
  command.option("--half-life", "DURATION", options.half_life, "How fast a tenant's past use is forgotten");
  command.option("--topology-labels", "KEY,...", options.topology_labels,
                 "Node labels that mean nearness, the tightest first; or none");
}

}  // namespace

void add_admin_commands(const Command& root) {
  add_tenant(root);
  add_token(root);
  add_node(root);
  add_pool(root);
  add_gpu(root);
  add_scheduler(root);
}

}  // namespace stoker::cli
