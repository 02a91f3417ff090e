#pragma once

// The model's fields as json_codec.h sees them. For this folder's sources alone.

#include "core/model/endpoint.h"
#include "core/model/log_line.h"
#include "core/model/node.h"
#include "core/model/replica.h"
#include "core/model/source.h"
#include "protocol/json_codec.h"

namespace stoker {

BOOST_DESCRIBE_ENUM(Tier, Warm, Parked, Fork, Fresh, Remote)
BOOST_DESCRIBE_ENUM(RevisionState, Starting, Serving, Failed, Retired)
BOOST_DESCRIBE_ENUM(ReplicaState, Starting, Ready, Draining, Stopping, Ended)
BOOST_DESCRIBE_ENUM(ExitKind, Stopped, StartFailed, Crashed, OutOfMemory, Lost)
BOOST_DESCRIBE_ENUM(TemplateState, Preparing, Ready, Unusable)
BOOST_DESCRIBE_ENUM(LogStream, Stdout, Stderr, Stoker)

BOOST_DESCRIBE_STRUCT(Gpu, (), (index, uuid, model, memory, simulated))
BOOST_DESCRIBE_STRUCT(GpuGrant, (), (index, uuid, whole, memory, compute))
BOOST_DESCRIBE_STRUCT(Allocation, (), (cpu_reserved, cpu_cap, memory_reserved, memory_cap, gpus))
BOOST_DESCRIBE_STRUCT(Phase, (), (name, duration))
BOOST_DESCRIBE_STRUCT(StartReport, (), (tier, phases, note))
BOOST_DESCRIBE_STRUCT(Exit, (), (kind, code, message, time))
BOOST_DESCRIBE_STRUCT(Node, (), (id, name, cpu, memory, gpus))
BOOST_DESCRIBE_STRUCT(Template, (), (revision, state, snapshot, memory, note, settled, time_saved))
BOOST_DESCRIBE_STRUCT(LogLine, (), (number, time, origin, stream, text))
BOOST_DESCRIBE_STRUCT(SourceFile, (), (path, executable, size, chunks, link))
BOOST_DESCRIBE_STRUCT(SourceManifest, (), (files))

}  // namespace stoker
