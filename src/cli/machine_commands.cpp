#include "cli/command.h"
#include "cli/doctor.h"
#include "cli/login.h"
#include "cli/up.h"

namespace stoker::cli {
namespace {

void add_data_dir(const Command& command, Path& data_dir) {
  command.option("--data-dir", "DIR", data_dir, "Where state, images and volumes are kept");
}

void add_subnet(const Command& command, std::string& subnet) {
  command.option("--sandbox-subnet", "CIDR", subnet, "Private addresses for sandboxes");
}

void add_listen_flags(const Command& command, ListenFlags& flags) {
  command.option("--listen", "HOST:PORT", flags.api, "The API's address");
  command.option("--gateway-listen", "HOST:PORT", flags.gateway, "The address that takes calls");
  command.option("--gateway-url", "URL", flags.gateway_url,
                 "The gateway as clients reach it, if that differs");
}

void add_node_flags(const Command& command, NodeFlags& flags) {
  command.option("--name", "NODE", flags.name, "This node's name; by default the host name");
  command.option("--gpus", "LIST", flags.gpus, "The GPUs to use, such as 0-3; by default all");
  command.option("--simulate-gpus", "COUNTxMODEL", flags.simulate_gpus,
                 "Simulated GPUs in place of real ones");
  command.option("--pool", "POOL", flags.pool, "The group of like nodes that it is in");
  command.option("--label", "KEY=VALUE", flags.labels, "Such as rack=a; may be repeated");
  command.option("--address", "IPV4", flags.address, "Where other nodes reach this one");
  add_subnet(command, flags.sandbox_subnet);
}

void add_up(const Command& root) {
  const auto [command, options] = root.define(run_up, "up", "Run Stoker on this machine, until Ctrl-C",
                                              "sudo stoker up\nsudo stoker up --simulate-gpus 2xA100-80GB");
  add_data_dir(command, options.data_dir);
  add_listen_flags(command, options.listen);
  add_node_flags(command, options.node);
}

void add_server(const Command& root) {
  const auto [command, options] =
      root.define(run_server, "server", "Run a cluster's server and gateway, with no node",
                  "stoker server --data-dir ~/stoker --listen 0.0.0.0:7700 --gateway-listen 0.0.0.0:7701");
  add_data_dir(command, options.data_dir);
  add_listen_flags(command, options.listen);
}

void add_agent(const Command& root) {
  const auto [command, options] =
      root.define(run_agent, "agent", "Make this machine a node of a cluster",
                  "sudo stoker agent --server http://10.0.0.1:7700 --token JOIN_TOKEN --label rack=a");
  command.option("--server", "URL[,URL]", options.servers,
                 "The server's API; the first that answers is used");
  command.option("--token", "JOIN_TOKEN", options.token,
                 "From `stoker node join-token`; needed only at first");
  add_data_dir(command, options.data_dir);
  add_node_flags(command, options.node);
}

void add_doctor(const Command& root) {
  const auto doctor =
      root.define(run_doctor, "doctor", "Check that this machine can run sandboxes", "sudo stoker doctor");
  add_data_dir(doctor.command, doctor.options.data_dir);
  add_subnet(doctor.command, doctor.options.sandbox_subnet);
  doctor.add_json_flag();
}

void add_login(const Command& root) {
  const auto login = root.define(run_login, "login", "Save a server's address and a token for it",
                                 "sudo cat /var/lib/stoker/admin.token | stoker login http://127.0.0.1:7700");
  login.command.argument("URL", login.options.url, "The API's address");
  login.command.option("--token", "TOKEN", login.options.token, "By default it is read from standard input");
  login.add_json_flag();
}

}  // namespace

void add_machine_commands(const Command& root) {
  add_up(root);
  add_server(root);
  add_agent(root);
  add_doctor(root);
  add_login(root);
}

}  // namespace stoker::cli
