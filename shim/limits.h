#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

// The file in which the agent states a replica's caps. Each line is `UUID MEMORY COMPUTE [TURNS]`.
namespace stoker::shim {

constexpr int kMaxGpus = 16;
constexpr std::uint64_t kAllCompute = 1000;

using PathText = std::array<char, 512>;
using UuidText = std::array<char, 96>;

struct Limit {
  UuidText uuid{};  // or `*` for any GPU
  std::uint64_t memory = 0;
  std::uint64_t compute = 0;  // in thousandths; zero caps nothing
  PathText turns{};           // may be empty
};

struct Limits {
  // False unless the file has from one to kMaxGpus lines, all well formed.
  bool read(const char* path);

  // The line for that GPU, or -1.
  int find(const char* uuid) const;

  std::array<Limit, kMaxGpus> gpus{};
  int count = 0;
};

// Ends the text with a NUL. False if the file is missing or does not fit.
bool read_text(const char* path, char* text, std::size_t size);

}  // namespace stoker::shim
