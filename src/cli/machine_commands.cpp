#include "cli/command.h"
#include "cli/doctor.h"
#include "cli/login.h"
#include "cli/up.h"

namespace stoker::cli {
namespace {

void add_node_options(const Command& command, auto& options) {
  command.option("--data-dir", "DIR", options.data_dir, "Where state, images and volumes are kept");
  command.option("--sandbox-subnet", "CIDR", options.sandbox_subnet, "Private addresses for sandboxes");
}

void add_up(const Command& root) {
  const auto [command, options] = root.define(run_up, "up", "Run Stoker on this machine, until Ctrl-C",
                                              "sudo stoker up\nsudo stoker up --simulate-gpus 2xA100-80GB");
  add_node_options(command, options);
  command.option("--listen", "HOST:PORT", options.listen, "The API's address");
  command.option("--gateway-listen", "HOST:PORT", options.gateway_listen, "The address that takes calls");
  command.option("--gateway-url", "URL", options.gateway_url,
                 "The gateway as clients reach it, if that differs");
  command.option("--name", "NODE", options.name, "This node's name; by default the host name");
  command.option("--gpus", "LIST", options.gpus, "The GPUs to use, such as 0-3; by default all");
  command.option("--simulate-gpus", "COUNTxMODEL", options.simulate_gpus,
                 "Simulated GPUs in place of real ones");
}

void add_doctor(const Command& root) {
  const auto doctor =
      root.define(run_doctor, "doctor", "Check that this machine can run sandboxes", "sudo stoker doctor");
  add_node_options(doctor.command, doctor.options);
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
  add_doctor(root);
  add_login(root);
}

}  // namespace stoker::cli
