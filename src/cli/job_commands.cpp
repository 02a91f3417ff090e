#include "cli/command.h"
#include "cli/job.h"
#include "cli/run.h"
#include "cli/submit.h"

namespace stoker::cli {
namespace {

void add_submit(const Command& root) {
  const auto submit = root.define(run_submit, "submit", "Submit the jobs of a spec file",
                                  "stoker submit train.yaml --wait\n"
                                  "stoker submit train.yaml --set workers=4 --set env.RATE=0.01 --dry-run");
  SpecOverrides& overrides = submit.options.overrides;
  submit.command.argument("FILE", submit.options.file, "Specs in YAML or JSON");
  submit.command.flag("--wait", submit.options.wait, "Wait for them to end, and exit 1 unless all succeed");
  submit.command.flag("--dry-run", submit.options.dry_run, "Only print the specs with every default");
  submit.command.option("--name", "NAME", overrides.name, "Rename the file's job, or pick one of several");
  submit.command.option("--set", "FIELD=VALUE", overrides.settings, "Override a field; may be repeated");
  submit.add_json_flag();
}

void add_run(const Command& root) {
  const auto run =
      root.define(run_in_foreground, "run", "Run a command as a job, with its output and exit code",
                  "stoker run --gpu A100 -- nvidia-smi\n"
                  "stoker run --gpu 8 --workers 2 --source . --volume runs:/runs -- torchrun train.py");
  const Command& command = run.command;
  RunOptions& options = run.options;
  const auto add_field = [&](const std::string& field, const std::string& placeholder,
                             const std::string& help) {
    const auto store = [&options, field](const std::string& value) {
      options.fields.emplace_back(field, value);
      return Result<>();
    };
    command.read_option("--" + field, placeholder, store, help);
  };
  command.argument("CMD", options.command, "The command and its arguments, after --");
  add_field("gpu", "GPUS", "For each worker: 2, 0.25, A100, H100:2 or '{mig: 1g.10gb}'");
  add_field("cpu", "N", "CPUs for each worker");
  add_field("memory", "SIZE", "Memory for each worker, such as 16Gi");
  add_field("image", "IMAGE", "host, or '{steps: [{pip_install: [torch]}]}'");
  add_field("workers", "N", "Copies that start together");
  add_field("priority", "N", "Higher goes first; the default is 50");
  command.option("--source", "FOLDER", options.source, "Upload this as the working directory");
  command.option("-e,--env", "NAME=VALUE", options.env, "Set a variable, or with NAME alone pass on yours");
  command.option("-v,--volume", "NAME:PATH", options.volumes, "Mount a volume");
  command.option("--name", "NAME", options.name, "The job's name");
  command.option("--set", "FIELD=VALUE", options.settings, "Any other field, such as time_limit=1h");
  command.flag("--dry-run", options.dry_run, "Only print the spec with every default");
  run.add_json_flag("Print the ended job as JSON, and its output to standard error");
}

void add_job(const Command& root) {
  const Command group = root.group("job", "List, show, cancel, suspend and resume jobs",
                                   "stoker job list\nstoker job get train");
  const auto list =
      group.define(run_job_list, "list", "List the jobs, newest first", "stoker job list --state waiting");
  list.command.option("--state", "STATE", list.options.state,
                      "waiting, running, stopping, suspended, succeeded, failed or cancelled");
  list.command.option("--limit", "N", list.options.limit, "At most this many");
  list.add_json_flag();
  for (const Definition<JobOptions>& named : {
           group.define(run_job_get, "get", "Show its state, runs and workers",
                        "stoker job get train\nstoker job get sweep.3"),
           group.define(run_job_cancel, "cancel", "End it, and wait until its workers are gone",
                        "stoker job cancel train"),
           group.define(run_job_suspend, "suspend", "Stop its workers and give their GPUs back",
                        "stoker job suspend train"),
           group.define(run_job_resume, "resume", "Queue a suspended job again", "stoker job resume train"),
       }) {
    named.command.argument("JOB", named.options.name,
                           "An id; a name, for its latest job; or NAME.INDEX in an array");
    named.add_json_flag();
  }
}

void add_why(const Command& root) {
  const auto why = root.define(run_why, "why", "Say what work waits for, or why it runs where it does",
                               "stoker why train");
  why.command.argument("NAME", why.options.name, "An endpoint, or a job's name or id");
  why.add_json_flag();
}

}  // namespace

void add_job_commands(const Command& root) {
  add_submit(root);
  add_run(root);
  add_job(root);
  add_why(root);
}

}  // namespace stoker::cli
