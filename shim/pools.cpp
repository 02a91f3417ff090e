// Stream-ordered memory. What counts is what a pool has reserved, which only the driver knows.

#include <algorithm>
#include <utility>

#include "shim/books.h"
#include "shim/families.h"

namespace stoker::shim {

// An allocation from a pool. It keeps its memory even if the pool is destroyed.
struct Loan {
  Loan* next = nullptr;
  std::uint64_t key = 0;
  std::uint64_t pool = 0;
  std::uint64_t size = 0;
};

namespace {

struct Account {
  std::uint64_t figure(int attribute) const {
    std::uint64_t bytes = 0;
    return ok(REAL(cuMemPoolGetAttribute)(pool, attribute, &bytes)) ? bytes : charge.bytes;
  }

  void settle() { charge.settle(on_gpu ? figure(kPoolReserved) : 0); }

  Account* next = nullptr;
  std::uint64_t key = 0;
  Pool pool = nullptr;
  bool on_gpu = true;
  Charge charge;
};

struct Pools {
  // Null if there is no memory for a new one.
  Account* account_of(Pool pool, bool on_gpu, Device device) {
    Account* account = accounts.find(key_of(pool));
    if (account == nullptr) {
      account = make(Account{nullptr, key_of(pool), pool, on_gpu, {per_process<Share>().gpu_of(device)}});
      if (account != nullptr) {
        accounts.put(account);
      }
    }
    return account;
  }

  Mutex mutex;
  Table<Account, 4> accounts;
  Table<Loan> loans;
  std::atomic<bool> used = false;
};

// Notes where a pool's memory lies, which cannot be asked later.
Status opened(Status status, const Pool* pool, const Location* location, int type) {
  if (!ok(status) || Share::find() == nullptr) {
    return status;
  }
  Place place;
  if (location->type == kOnDevice) {
    place.device = location->id;
  } else {
    find_current_place(place);
  }
  auto& pools = per_process<Pools>();
  const Lock lock(pools.mutex);
  pools.account_of(*pool, location->type == kOnDevice || type == kManaged, place.device);
  return status;
}

Status opened_on(Status status, const Pool* pool, Device device) {
  const Location location{kOnDevice, device};
  return opened(status, pool, &location, 0);
}

enum class Verdict : std::uint8_t { Answered, Refused, Overdrawn };

template <typename Allocate>
Verdict try_borrowing(Pool pool, Device device, Loan* loan, Status& status, Allocate allocate) {
  auto& pools = per_process<Pools>();
  const Lock lock(pools.mutex);
  pools.used = true;
  Account* account = pools.account_of(pool, true, device);
  if (account == nullptr ||
      (account->on_gpu && !account->charge.grow_to(account->figure(kPoolUsed) + loan->size))) {
    return Verdict::Refused;
  }
  status = allocate(loan->key);
  // A pool grows in steps, and may not have been able to use the room that it had.
  if (ok(status) && account->on_gpu && !account->charge.grow_to(account->figure(kPoolReserved))) {
    return Verdict::Overdrawn;
  }
  account->settle();
  if (ok(status)) {
    loan->pool = account->key;
    pools.loans.put(loan);
  }
  return Verdict::Answered;
}

// A null `pool` is the current one of the stream's device.
template <typename Allocate>
Status borrow(Address* pointer, std::size_t size, Pool pool, Stream stream, Allocate real) {
  // During a capture it becomes a node, which is charged with its graph.
  if (Share::find() == nullptr || pointer == nullptr || size == 0 || is_capturing(stream)) {
    return real();
  }
  Place place;
  Status status = find_place_of(stream, place);
  if (ok(status) && pool == nullptr) {
    status = REAL(cuDeviceGetMemPool)(&pool, place.device);
  }
  if (!ok(status)) {
    return status;
  }
  notice_primary_context(place.device);
  Loan* loan = make(Loan{.size = round_up(size, 1)});
  Verdict verdict = Verdict::Refused;
  for (int tries = 0; loan != nullptr && verdict != Verdict::Answered && tries < 2; ++tries) {
    verdict = try_borrowing(pool, place.device, loan, status, [&](std::uint64_t& address) {
      const Status answer = real();
      address = *pointer;
      return answer;
    });
    if (verdict != Verdict::Answered) {
      const RelaxedCapture relaxed;
      if (verdict == Verdict::Overdrawn) {
        REAL(cuMemFreeAsync)(*pointer, stream);
      }
      // What was freed on this stream can be given back only once the stream has got there.
      REAL(cuStreamSynchronize)(stream);
      trim_pools();
      trim_graph_memory();
    }
  }
  status = verdict == Verdict::Answered ? status : Status::OutOfMemory;
  if (!ok(status)) {
    std::free(loan);
  }
  return status;
}

Status settled(Status status) {
  settle_pools();
  return status;
}

// What is still lent from a pool that is gone is charged like plain memory.
Holding* take_orphans(Pools& pools, Account& account) {
  Holding* orphans = nullptr;
  pools.loans.remove_if([&](Loan* loan) {
    if (loan->pool != account.key) {
      return false;
    }
    const std::uint64_t bytes = std::min(footprint(loan->size), account.charge.bytes);
    if (Holding* holding = make(Holding{orphans, loan->key, {account.charge.gpu, bytes}});
        holding != nullptr) {
      account.charge.bytes -= bytes;
      orphans = holding;
    }
    std::free(loan);
    return true;
  });
  return orphans;
}

}  // namespace

void settle_pools() {
  auto& pools = per_process<Pools>();
  if (pools.used) {
    const Lock lock(pools.mutex);
    const RelaxedCapture relaxed;
    pools.accounts.for_each([](Account& account) { account.settle(); });
  }
}

void trim_pools() {
  auto& pools = per_process<Pools>();
  if (pools.used) {
    const Lock lock(pools.mutex);
    const RelaxedCapture relaxed;
    pools.accounts.for_each([](Account& account) {
      if (account.on_gpu) {
        REAL(cuMemPoolTrimTo)(account.pool, 0);
        account.settle();
      }
    });
  }
}

Loan* take_loan(Address address) {
  auto& pools = per_process<Pools>();
  const Lock lock(pools.mutex);
  return pools.loans.take(address);
}

void end_loan(Loan* loan, bool freed) {
  if (loan == nullptr) {
    return;
  }
  auto& pools = per_process<Pools>();
  const Lock lock(pools.mutex);
  if (!freed) {
    pools.loans.put(loan);
    return;
  }
  if (Account* account = pools.accounts.find(loan->pool); account != nullptr) {
    const RelaxedCapture relaxed;
    account->settle();
  }
  std::free(loan);
}

extern "C" {

Status cuMemAllocAsync(Address* pointer, std::size_t size, Stream stream) {
  return borrow(pointer, size, nullptr, or_legacy(stream),
                [&] { return REAL(cuMemAllocAsync)(pointer, size, stream); });
}

Status cuMemAllocAsync_ptsz(Address* pointer, std::size_t size, Stream stream) {
  return borrow(pointer, size, nullptr, or_per_thread(stream),
                [&] { return REAL(cuMemAllocAsync_ptsz)(pointer, size, stream); });
}

Status cuMemAllocFromPoolAsync(Address* pointer, std::size_t size, Pool pool, Stream stream) {
  return borrow(pointer, size, pool, or_legacy(stream),
                [&] { return REAL(cuMemAllocFromPoolAsync)(pointer, size, pool, stream); });
}

Status cuMemAllocFromPoolAsync_ptsz(Address* pointer, std::size_t size, Pool pool, Stream stream) {
  return borrow(pointer, size, pool, or_per_thread(stream),
                [&] { return REAL(cuMemAllocFromPoolAsync_ptsz)(pointer, size, pool, stream); });
}

Status cuMemPoolCreate(Pool* pool, const PoolProperties* properties) {
  const Status status = REAL(cuMemPoolCreate)(pool, properties);
  return ok(status) ? opened(status, pool, &properties->location, properties->type) : status;
}

Status cuDeviceGetDefaultMemPool(Pool* pool, Device device) {
  return opened_on(REAL(cuDeviceGetDefaultMemPool)(pool, device), pool, device);
}

Status cuDeviceGetMemPool(Pool* pool, Device device) {
  return opened_on(REAL(cuDeviceGetMemPool)(pool, device), pool, device);
}

Status cuMemGetDefaultMemPool(Pool* pool, Location* location, int type) {
  return opened(REAL(cuMemGetDefaultMemPool)(pool, location, type), pool, location, type);
}

Status cuMemGetMemPool(Pool* pool, Location* location, int type) {
  return opened(REAL(cuMemGetMemPool)(pool, location, type), pool, location, type);
}

Status cuMemPoolTrimTo(Pool pool, std::size_t kept) {
  return settled(REAL(cuMemPoolTrimTo)(pool, kept));
}

Status cuMemPoolDestroy(Pool pool) {
  auto& pools = per_process<Pools>();
  Holding* orphans = nullptr;
  {
    const Lock lock(pools.mutex);
    if (const Status status = REAL(cuMemPoolDestroy)(pool); !ok(status)) {
      return status;
    }
    if (Account* account = pools.accounts.take(key_of(pool)); account != nullptr) {
      orphans = take_orphans(pools, *account);
      account->charge.settle(0);
      std::free(account);
    }
  }
  while (orphans != nullptr) {
    keep(Kind::Pointer, std::exchange(orphans, orphans->next));
  }
  return Status::Success;
}

Status cuStreamSynchronize(Stream stream) {
  return settled(REAL(cuStreamSynchronize)(stream));
}

Status cuStreamSynchronize_ptsz(Stream stream) {
  return settled(REAL(cuStreamSynchronize_ptsz)(stream));
}

Status cuEventSynchronize(Event event) {
  return settled(REAL(cuEventSynchronize)(event));
}

Status cuCtxSynchronize() {
  return settled(REAL(cuCtxSynchronize)());
}

Status cuCtxSynchronize_v2(Context context) {
  return settled(REAL(cuCtxSynchronize_v2)(context));
}

}  // extern "C"
}  // namespace stoker::shim
