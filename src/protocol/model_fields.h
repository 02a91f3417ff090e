#pragma once

// The model's fields as json_codec.h sees them. For this folder's sources alone.

#include "core/model/endpoint.h"
#include "core/model/gpu_health.h"
#include "core/model/log_line.h"
#include "core/model/node.h"
#include "core/model/replica.h"
#include "core/model/settings.h"
#include "core/model/source.h"
#include "core/model/tenant.h"
#include "protocol/json_codec.h"

namespace stoker {

BOOST_DESCRIBE_ENUM(Tier, Warm, Parked, Fork, Fresh, Remote)
BOOST_DESCRIBE_ENUM(RevisionState, Starting, Serving, Failed, Retired)
BOOST_DESCRIBE_ENUM(ReplicaState, Starting, Ready, Draining, Parking, Parked, Stopping, Ended)
BOOST_DESCRIBE_ENUM(ExitKind, Stopped, StartFailed, Crashed, OutOfMemory, Lost, Succeeded, ParkFailed)
BOOST_DESCRIBE_ENUM(TemplateState, Preparing, Ready, Unusable)
BOOST_DESCRIBE_ENUM(PciePath, CrossSocket, NumaNode, HostBridge, Switches, OneSwitch, Board)
BOOST_DESCRIBE_ENUM(MigMode, Either, Off, On)
BOOST_DESCRIBE_ENUM(Checkpoints, Unsupported, SameGpu, SameModel)
BOOST_DESCRIBE_ENUM(Throttle, PowerCap, Thermal, Hardware, PowerBrake)
BOOST_DESCRIBE_ENUM(InjectedFault, Xid, Lost, Diagnostic, Throttle, Saturate, Clear)
BOOST_DESCRIBE_ENUM(PoolStrategy, Pack, Spread)
BOOST_DESCRIBE_ENUM(LogStream, Stdout, Stderr, Stoker)
BOOST_DESCRIBE_ENUM(LineEnd, Newline, Return, ReturnNewline, None)

BOOST_DESCRIBE_STRUCT(MigProfile, (), (name, memory, compute_slices, memory_slices, starts, max_instances))
BOOST_DESCRIBE_STRUCT(GpuLink, (), (peer, pcie, nvlinks))
BOOST_DESCRIBE_STRUCT(Gpu, (),
                      (index, uuid, model, memory, simulated, numa_node, links, mig_profiles, mig_mode,
                       mig_mode_stuck))
BOOST_DESCRIBE_STRUCT(GpuReading, (),
                      (uuid, compute_pct, memory_bandwidth_pct, encoder_pct, decoder_pct, memory_used,
                       foreign_memory, temperature_c, power_mw, power_limit_mw, sm_clock_mhz, throttles,
                       last_xid, last_diagnostic, last_scrub))
BOOST_DESCRIBE_STRUCT(GpuFault, (), (uuid, reason, time))
BOOST_DESCRIBE_STRUCT(Slice, (), (profile, start, size))
BOOST_DESCRIBE_STRUCT(GpuGrant, (), (index, uuid, whole, memory, compute, slice))
BOOST_DESCRIBE_STRUCT(Allocation, (), (cpu_reserved, cpu_cap, memory_reserved, memory_cap, gpus, numa_node))
BOOST_DESCRIBE_STRUCT(Parking, (), (turn, since, awake))
BOOST_DESCRIBE_STRUCT(Phase, (), (name, duration))
BOOST_DESCRIBE_STRUCT(StartReport, (), (tier, phases, note))
BOOST_DESCRIBE_STRUCT(Exit, (), (kind, code, message, time))
BOOST_DESCRIBE_STRUCT(Node, (),
                      (id, name, cpu, memory, gpus, pool, labels, address, rdma, driver, checkpoints,
                       checkpoints_note))
BOOST_DESCRIBE_STRUCT(TenantPolicy, (), (quota, limit, model_quotas, model_limits, weight, host_network))
BOOST_DESCRIBE_STRUCT(Pool, (), (strategy, mix_tenants, change_mig_mode))
BOOST_DESCRIBE_STRUCT(GpuModel, (), (price, speed))
BOOST_DESCRIBE_STRUCT(SchedulerSettings, (), (min_run_time, half_life, topology_labels, pools, gpu_models))
BOOST_DESCRIBE_STRUCT(Template, (), (revision, state, snapshot, memory, note, settled, time_saved))
BOOST_DESCRIBE_STRUCT(LogLine, (), (number, time, origin, stream, text, end, lead))
BOOST_DESCRIBE_STRUCT(SourceFile, (), (path, executable, size, chunks, link))
BOOST_DESCRIBE_STRUCT(SourceManifest, (), (files))

}  // namespace stoker
