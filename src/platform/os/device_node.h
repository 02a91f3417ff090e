#pragma once

#include "core/model/device_node.h"
