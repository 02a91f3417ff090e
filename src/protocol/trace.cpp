#include "protocol/trace.h"

#include <array>
#include <cmath>
#include <set>

#include "base/text.h"
#include "core/model/node.h"
#include "protocol/csv.h"
#include "protocol/suggestion.h"

namespace stoker::trace {
namespace {

using csv::Holds;

constexpr std::int64_t kMostMilliCpu = 100'000'000;
constexpr std::int64_t kMostMebibytes = 100'000'000;
constexpr std::int64_t kMostJobGpus = 1'000'000;
constexpr std::int64_t kLatestSecond = 10'000'000'000;  // so that it may count from 1970
constexpr std::int64_t kLongestJobSeconds = 100'000'000;

// The node list has the first four, and then its model.
enum PackingColumn : std::uint8_t { Name, Cpu, Memory, Gpus, Each, Models };
constexpr std::size_t kNodeModel = 4;

constexpr std::array<csv::Column, 5> kNodeColumns{{
    {"sn"},
    {"cpu_milli", Holds::WholeNumbers},
    {"memory_mib", Holds::WholeNumbers},
    {"gpu", Holds::WholeNumbers},
    {"model"},
}};

constexpr std::array<csv::Column, 6> kPodColumns{{
    {"name"},
    {"cpu_milli", Holds::WholeNumbers},
    {"memory_mib", Holds::WholeNumbers},
    {"num_gpu", Holds::WholeNumbers},
    {"gpu_milli", Holds::WholeNumbers},
    {"gpu_spec", Holds::Text, false},
}};

enum JobColumn : std::uint8_t { Submitted, Length, JobGpus, JobName };

constexpr std::array<csv::Column, 4> kJobColumns{{
    {"submission_time", Holds::Numbers},
    {"duration", Holds::Numbers},
    {"num_gpu", Holds::WholeNumbers},
    {"job_id", Holds::Text, false},
}};

// A sheet's row of sums could pass for one large node, pod or job.
Result<> check_is_no_total(const csv::Table& table, std::size_t row, std::size_t column) {
  const std::string name = to_lower(table.text(row, column));
  if (name == "total" || name == "totals" || name == "grand total" || name == "sum") {
    return table.refuse(row, column, "this looks like a row of totals; remove or rename it");
  }
  return {};
}

template <typename Row>
Result<Row> read_name_and_amounts(const csv::Table& table, std::size_t row) {
  TRY(check_is_no_total(table, row, Name));
  Row read;
  read.name = TRY(table.name(row, Name));
  read.cpu = MilliCpu{TRY(table.whole_number(row, Cpu, 0, kMostMilliCpu))};
  read.memory = mebibytes(TRY(table.whole_number(row, Memory, 0, kMostMebibytes)));
  read.gpus = static_cast<int>(TRY(table.whole_number(row, Gpus, 0, kMaxGpusPerNode)));
  return read;
}

Result<Pod> read_pod(const csv::Table& table, std::size_t row) {
  Pod pod = TRY(read_name_and_amounts<Pod>(table, row));
  if (pod.gpus > 0 || !table.text(row, Each).empty()) {
    pod.each = MilliGpu{TRY(table.whole_number(row, Each, pod.gpus > 0 ? 1 : 0, kWholeGpu.value))};
  }
  if (pod.gpus == 0 && pod.each.value > 0) {
    return table.refuse(row, Each, "num_gpu is 0; make this 0 too, or give the pod a GPU");
  }
  if (pod.gpus > 1 && pod.each < kWholeGpu) {
    return table.refuse(row, Each, "a pod with several GPUs takes them whole; write 1000");
  }
  std::set<std::string> models;
  for (const std::string_view model : split(table.text(row, Models), '|')) {
    models.insert(to_lower(trim(model)));
  }
  // As pandas, R and databases write an empty cell.
  for (const char* nothing : {"", "nan", "na", "n/a", "null", "none", "-"}) {
    models.erase(nothing);
  }
  if (pod.gpus > 0) {
    pod.models.assign(models.begin(), models.end());
  }
  return pod;
}

Duration from_seconds(double seconds) {
  return Duration(std::llround(seconds * 1e6));
}

}  // namespace

Result<std::vector<Node>> read_nodes(std::string_view bytes, std::string_view file) {
  const csv::Table table = TRY(csv::Table::read(bytes, file, kNodeColumns));
  if (table.rows() > kMaxNodes) {
    return table.refuse(kMaxNodes, Name, fmt::format("there are more than {} nodes; use fewer", kMaxNodes));
  }
  std::vector<Node> nodes;
  std::set<std::string> names;
  for (std::size_t row = 0; row < table.rows(); ++row) {
    Node node = TRY(read_name_and_amounts<Node>(table, row));
    if (!names.insert(node.name).second) {
      return table.refuse(row, Name, fmt::format("{} is there twice; rename one", quote(node.name)));
    }
    node.model = node.gpus > 0 ? to_lower(TRY(table.name(row, kNodeModel))) : "";
    nodes.push_back(std::move(node));
  }
  return nodes;
}

Result<std::vector<Pod>> read_pods(std::string_view bytes, std::string_view file) {
  const csv::Table table = TRY(csv::Table::read(bytes, file, kPodColumns));
  std::vector<Pod> pods;
  pods.reserve(table.rows());
  for (std::size_t row = 0; row < table.rows(); ++row) {
    pods.push_back(TRY(read_pod(table, row)));
  }
  return pods;
}

Result<std::vector<Job>> read_jobs(std::string_view bytes, std::string_view file) {
  const csv::Table table = TRY(csv::Table::read(bytes, file, kJobColumns));
  std::vector<Job> jobs;
  jobs.reserve(table.rows());
  for (std::size_t row = 0; row < table.rows(); ++row) {
    TRY(check_is_no_total(table, row, JobName));
    Job job;
    job.submitted = from_seconds(TRY(table.number(row, Submitted, 0, kLatestSecond)));
    job.duration = from_seconds(TRY(table.number(row, Length, 0, kLongestJobSeconds)));
    job.gpus = static_cast<int>(TRY(table.whole_number(row, JobGpus, 1, kMostJobGpus)));
    jobs.push_back(job);
  }
  return jobs;
}

}  // namespace stoker::trace
