#pragma once

#include <cstddef>

// The command that a keeper sends to a child of init: each field is one of these letters, its text and a NUL.
namespace stoker::init {

constexpr std::size_t kMaxCommandBytes = std::size_t{192} * 1024;
constexpr int kMaxMemoryNodes = 64;

constexpr char kArgument = 'a';
constexpr char kVariable = 'e';  // NAME=VALUE
constexpr char kDirectory = 'd';
constexpr char kMemoryNode = 'm';  // the NUMA node that it takes memory from while that has any
constexpr char kKeepSocket = 'k';  // the program gets the keeper's socket as descriptor 3

}  // namespace stoker::init
