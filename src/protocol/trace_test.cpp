#include "protocol/trace.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "protocol/csv.h"

namespace stoker::trace {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

const std::string kHeader = "name,cpu_milli,memory_mib,num_gpu,gpu_milli\n";
const std::string kSemicolons = "name;cpu_milli;memory_mib;num_gpu;gpu_milli\n";

std::string fault_of(const std::string& text) {
  const Result<std::vector<Pod>> pods = read_pods(text, "pods.csv");
  return pods ? "accepted" : pods.error().message;
}

std::string utf16(std::string_view ascii) {
  std::string bytes = "\xff\xfe";
  for (const char letter : ascii) {
    bytes += {letter, '\0'};
  }
  return bytes;
}

TEST(Trace, APodListReadsTheSameHoweverASpreadsheetSavedIt) {
  const Pod expected{"a", MilliCpu{12'000}, mebibytes(16'384), 1, kWholeGpu};
  for (const std::string& text : {
           kHeader + "a,12000,16384,1,1000",
           "\uFEFF" + kHeader + "a,12000,16384,1,1000\r\n,,,,\r\n\r\n",
           utf16("name\tcpu_milli\tmemory_mib\tnum_gpu\tgpu_milli\r\na\t12000\t16384\t1\t1000\r\n"),
           "sep=;\n\"Pods, May\n;;;;\n" + kSemicolons + "a;12000;16384;1;1000\n",
           std::string(
               ",GPU_Milli,Name,Note,Num GPU,memory-mib, cpu_milli\n0,1000,a,\"x\"\"\ny\",1,16384, 12000\n"),
           fmt::format("{0}\"a\",12000.0,1.6384E4,1.00,1e+3,,\n{0}", kHeader),
           kHeader + "a,\"12,000\",\"16,384\",1,\"1,000\"\n",
           kHeader + "a,12 000,16\u00A0384,1,1'000\n",
           kSemicolons + "a;12.000;16.384;1;1.000\n",
           kSemicolons + "a;12000,0;1,6384E+04;1,000;1.000,00\n",
       }) {
    const Result<std::vector<Pod>> pods = read_pods(text, "pods.csv");
    ASSERT_TRUE(pods) << text << pods.error().message;
    EXPECT_THAT(*pods, ElementsAre(expected)) << text;
  }
}

TEST(Trace, WhatIsBadOrAmbiguousIsRefusedByLineAndColumn) {
  const std::vector<std::pair<std::string, std::string>> cases{
      {kSemicolons + "a;12.000;512;1;500\n", "pods.csv:2: cpu_milli: \"12.000\" could be 12 or 12000"},
      {kHeader + "a,12.000,512,1,500\n", "pods.csv:2: cpu_milli: \"12.000\" could be 12 or 12000"},
      {kHeader + "\na,1,-5,1,500\n", "pods.csv:3: memory_mib: \"-5\" is out of range"},
      {kHeader + "a,1,9223372036854775807,1,500\n", "memory_mib: \"9223372036854775807\" is out of range"},
      {kHeader + "a,1.5,1,1,500\n", "cpu_milli: \"1.5\" is not a whole number"},
      {kHeader + "a,nan,1,1,500\n", "cpu_milli: \"nan\" is not a number"},
      {kHeader + "a,1 2,1,1,500\n", "cpu_milli: \"1 2\" is not a number"},
      {kHeader + "a,1,1\n", "pods.csv:2: num_gpu: it is empty"},
      {kHeader + "a,1,1,2,500\n", "gpu_milli: a pod with several GPUs takes them whole"},
      {kHeader + "a,12,000,1,1,500\n", "pods.csv:2: column 6: the header has only 5 columns"},
      {kHeader + "\"a\nb\",1,1,1,500\n\"c,1,1,1,500\n", "pods.csv:4: column 1: its quote is never closed"},
      {kHeader + "Total,1,1,1,500\n", "name: this looks like a row of totals"},
      {"title\nname,cpu_milli,num_gpu,gpu_milli\n", "pods.csv:2: no header names the column memory_mib"},
      {"Name," + kHeader, "pods.csv:1: name: two columns have this name"},
      {kHeader, "no row follows the header"},
      {"", "no header names the columns name, cpu_milli"},
  };
  for (const auto& [text, fault] : cases) {
    EXPECT_THAT(fault_of(text), HasSubstr(fault));
  }
}

TEST(Trace, ModelsAreAListInAnyLetterCase) {
  const auto pods = read_pods("gpu_spec," + kHeader + "V100M32|t4|T4,a,1,1,1,500\n,b,1,1,0,0\n", "pods.csv");
  EXPECT_THAT(pods.value().at(0).models, ElementsAre("t4", "v100m32"));
  EXPECT_THAT(pods.value().at(1).models, ElementsAre());
}

TEST(Trace, ANodeIsListedOnce) {
  const std::string one = "sn,cpu_milli,memory_mib,gpu,model\nn,1000,1024,2,T4\n";
  EXPECT_THAT(read_nodes(one, "n.csv").value(), ElementsAre(Node{"n", kOneCpu, gibibytes(1), 2, "t4"}));
  EXPECT_THAT(read_nodes(one + "n,1,1,0,\n", "n.csv").error().message,
              HasSubstr("n.csv:3: sn: \"n\" is there twice"));
}

TEST(Trace, AJobsSecondsMayHaveFractions) {
  const std::string header = "submission_time;duration;num_gpu\n";
  EXPECT_THAT(read_jobs(header + "1.200;0,5;8\n", "j.csv").value(), ElementsAre(Job{20min, 500ms, 8}));
  EXPECT_THAT(read_jobs(header + "1.250;5;8\n", "j.csv").error().message, HasSubstr("could be 1.25 or 1250"));
}

TEST(Csv, AWrittenCellStaysText) {
  EXPECT_EQ(csv::to_cell("pod-1"), "pod-1");
  EXPECT_EQ(csv::to_cell("a,\"b\""), "\"a,\"\"b\"\"\"");
  EXPECT_EQ(csv::to_cell("=1+1"), "'=1+1");
}

}  // namespace
}  // namespace stoker::trace
