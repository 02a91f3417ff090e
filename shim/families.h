#pragma once

#include <cstdint>

#include "shim/cuda_api.h"

// What the families of allocation, a file each, need of one another.
namespace stoker::shim {

// pools.cpp. A pool is charged for all that it has reserved, which can shrink when the program synchronises.
void settle_pools();
void trim_pools();
struct Loan;
Loan* take_loan(Address address);  // null unless the address came from a pool
void end_loan(Loan* loan, bool freed);

// graphs.cpp
void trim_graph_memory();

// virtual_memory.cpp
void unmap_array(std::uint64_t array);

// contexts.cpp
void notice_primary_context(Device device);

}  // namespace stoker::shim
